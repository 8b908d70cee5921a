"""Build the probes, run them on a Hopper card and write the fixtures.

Needs nvcc and NumPy; the cublas group also needs PyTorch.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import recordings
from probes.card import Card

GROUPS = ["cublas", "tensor_map", "mbarrier", "wgmma", "warp", "cluster", "roles", "launch", "timing", "tma"]
SOURCES = Path(__file__).parent / "probes"
NVCC = ["nvcc", "-std=c++17", "-cubin", "-gencode=arch=compute_90a,code=sm_90a"]
TIMEOUT = 180


def probes(group: str) -> list:
    return importlib.import_module(f"probes.{group}").PROBES


def run_probe(group: str, index: int, scratch: Path) -> None:
    """The body of one probe's process."""
    card, probe = Card(), probes(group)[index]
    if (cubin := scratch / f"{group}.cubin").exists():
        card.load(cubin)
    recordings.save(scratch, f"{group}{index}", [{"probe": probe.__name__, **case} for case in probe(card)])


def succeeds(command: list) -> bool:
    try:
        subprocess.run(command, check=True, timeout=TIMEOUT)
    except subprocess.SubprocessError as error:
        print(error, file=sys.stderr)
        return False
    return True


def record(group: str, folder: Path, scratch: Path) -> bool:
    """Write what the group's probes yield, and say whether all of them ran."""
    source = SOURCES / f"{group}.cu"
    if source.exists() and not succeeds([*NVCC, source, "-o", scratch / f"{group}.cubin"]):
        return False
    count = len(probes(group))
    ran = [i for i in range(count) if succeeds([sys.executable, __file__, scratch, group, f"--probe={i}"])]
    cases = [case for i in ran for case in recordings.load(scratch, f"{group}{i}")]
    recordings.save(folder, group, cases)
    print(f"{group}: {len(ran)} of {count} probes ran, {len(cases)} cases", flush=True)
    return len(ran) == count


def versions() -> dict:
    fields = ["name", "compute_cap", "driver_version", "power.limit", "clocks.max.sm"]
    query = ["nvidia-smi", "--id=0", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
    values = subprocess.check_output(query, text=True, timeout=TIMEOUT).strip().split(", ")
    nvcc = subprocess.check_output(["nvcc", "--version"], text=True, timeout=TIMEOUT).splitlines()[-2]
    return dict(zip(fields, values, strict=True)) | {"nvcc": nvcc}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the fixtures")
    parser.add_argument("groups", nargs="*", default=GROUPS, help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--probe", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    if args.probe is not None:
        run_probe(args.groups[0], args.probe, args.folder)
        return 0
    try:
        machine = versions()
    except (OSError, subprocess.SubprocessError) as error:
        parser.error(f"recording needs an NVIDIA card and nvcc: {error}")
    args.folder.mkdir(parents=True, exist_ok=True)
    (args.folder / "card.json").write_text(json.dumps(machine, indent=2) + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        complete = [record(group, args.folder, Path(scratch)) for group in args.groups]
    return 0 if all(complete) else 1


if __name__ == "__main__":
    sys.exit(main())
