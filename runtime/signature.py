"""What a compiled function takes and gives, as plain data that the cache can store."""

from __future__ import annotations

from collections.abc import Collection, Sequence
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
    """For each size, an earlier argument and a dimension of it that it equals, if one is known."""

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

    def without(self, numbers: Collection[int]) -> Signature:
        """What is left to pass once these arguments are bound."""
        arguments = [spec for at, spec in enumerate(self.arguments) if at not in numbers]
        return self._replace(arguments=arguments, results=[spec._replace(like=()) for spec in self.results])

    @staticmethod
    def from_json(fields: Sequence[Any]) -> Signature:
        name, public, arguments, results, loops = fields
        return Signature(name, public, [Spec(*spec) for spec in arguments], [Spec(*spec) for spec in results], loops)
