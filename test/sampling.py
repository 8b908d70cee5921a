"""Keeps the everyday run short where each case costs a compilation."""

import os


def sample(cases, step):
    """Every so many of them, or with GEMMC_TEST_PROFILE=long all."""
    return list(cases)[:: 1 if os.environ.get("GEMMC_TEST_PROFILE") == "long" else step]
