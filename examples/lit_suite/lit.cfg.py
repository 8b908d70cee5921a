"""A lit suite for a project that uses gemmc. With gemmc, lit and filecheck on PATH, run `lit` on this folder."""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]
config.name = "my-kernels"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = str(Path.cwd() / "build" / "lit")
config.environment |= {name: value for name, value in os.environ.items() if name == "CC" or name.startswith("GEMMC_")}

# RUN lines that were written for LLVM's tools stay as they are.
config.substitutions += [(r"\bmlir-opt\b", "gemmc opt"), (r"\bFileCheck\b", "filecheck")]
