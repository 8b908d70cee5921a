"""The fixture format. NAME.json lists cases, one a line; {"array": KEY} stands for an array in NAME.npz."""

import json
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures"


def save(folder: Path, name: str, cases: list[dict]) -> None:
    arrays: dict[tuple, tuple[str, np.ndarray]] = {}

    def reference(array: np.ndarray) -> dict:
        key, _ = arrays.setdefault((array.dtype, array.shape, array.tobytes()), (f"a{len(arrays)}", array))
        return {"array": key}

    lines = ",\n".join(json.dumps(case, default=reference) for case in cases)
    (folder / f"{name}.json").write_text(f"[\n{lines}\n]\n")
    if arrays:
        np.savez_compressed(folder / f"{name}.npz", **dict(arrays.values()))


def load(folder: Path, name: str) -> list[dict]:
    arrays = {}
    if (folder / f"{name}.npz").exists():
        with np.load(folder / f"{name}.npz") as archive:
            arrays = dict(archive)
    text = (folder / f"{name}.json").read_text()
    return json.loads(text, object_hook=lambda value: arrays[value["array"]] if "array" in value else value)
