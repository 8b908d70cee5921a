"""What a compiled function takes and gives, as plain data that the cache can store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class Spec(NamedTuple):
    kind: str
    """One of scalar, vector, tensor and memref."""
    element: str
    shape: Sequence[int | None] = ()
    """None stands for a dynamic size."""
    strides: Sequence[int | None] | None = None
    """In elements. None, in place of the list, stands for row-major."""
    offset: int = 0
    written: bool = False
    like: Sequence[Sequence[int] | None] = ()
    """For each size of a result, an argument and a dimension of it that it is known to equal."""

    @property
    def is_array(self) -> bool:
        return self.kind in ("tensor", "memref")

    def __str__(self) -> str:
        return "".join(f"{'?' if size is None else size}x" for size in self.shape) + self.element


class Signature(NamedTuple):
    name: str
    public: bool
    arguments: Sequence[Spec]
    results: Sequence[Spec]
    loops: bool
    """Whether its time may be out of proportion to the sizes of its arguments."""

    @staticmethod
    def from_json(fields: Sequence[Any]) -> Signature:
        name, public, arguments, results, loops = fields
        return Signature(name, public, [Spec(*spec) for spec in arguments], [Spec(*spec) for spec in results], loops)
