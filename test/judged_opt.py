"""`gemmc opt`, which also fails if upstream refuses what it printed. lit runs it where MLIR 22 is installed."""

import io
import subprocess
import sys
from contextlib import redirect_stdout

from gemmc.compiler.cli import main

MLIR_OPT = "mlir-opt-22"


def complaint(text):
    """What upstream has against the IR, if anything. It knows neither gemmc's own ops nor the tests' made-up ones."""
    command = [MLIR_OPT, "--split-input-file", "--allow-unregistered-dialect"]
    text = "// -----\n".join(part for part in text.split("// -----\n") if part.strip())  # A refused part is empty.
    finished = subprocess.run(command, input=text, capture_output=True, text=True)
    return f"{MLIR_OPT} refuses the output:\n{finished.stderr}" if finished.returncode else None


if __name__ == "__main__":
    with redirect_stdout(output := io.StringIO()):
        status = main(["opt", *sys.argv[1:]])
    print(output.getvalue(), end="")
    sys.exit(status or complaint(output.getvalue()))
