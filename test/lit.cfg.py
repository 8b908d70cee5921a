"""Every .mlir file below this folder is a test. `lit test` runs them all; so does pytest, through test_lit.py."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import lit.formats

config, parameters = globals()["config"], globals()["lit_config"].params
config.name = "gemmc"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = parameters.get("scratch", str(Path(__file__).parents[1] / "build" / "lit"))

config.environment["GEMMC_CACHE_DIR"] = str(Path(config.test_exec_root, "cache"))
config.environment |= {name: value for name, value in os.environ.items() if name == "CC" or name.startswith("GEMMC_")}
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

if shutil.which("mlir-opt-22"):
    config.substitutions.append(("gemmc opt", f'"{sys.executable}" "{Path(__file__).with_name("judged_opt.py")}"'))

# lit leaves its paths unquoted, which fails in a folder with a space in its name.
config.substitutions += [(rf"%{letter}\b", f'"%{letter}"') for letter in "sSt"]
