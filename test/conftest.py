"""What every test shares: a kernel cache of its own, and the Hypothesis profiles.

`GEMMC_TEST_PROFILE=long` runs the property tests on many fresh examples, and all cases where a test takes a sample. The
default is quick and the same each time.
"""

import gc
import os
from collections.abc import Iterator

import pytest
from command import Cli, runner
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=12, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("few", settings.get_profile("quick"), max_examples=4)
settings.register_profile("long", settings.get_profile("quick"), max_examples=500, derandomize=False, print_blob=True)
settings.load_profile(os.environ.get("GEMMC_TEST_PROFILE", "quick"))
gc.set_threshold(200_000)  # As in the command: IR is long-lived, and scanning it often only costs time.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keeps the kernels that tests build, subprocesses included, out of the user's cache. Workers share one."""
    folder = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "GEMMC_CACHE_DIR", str((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "cache")
        )
        yield


@pytest.fixture
def cli(monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]) -> Cli:
    return runner(monkeypatch, capfd)
