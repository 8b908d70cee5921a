"""The instructions with which CPUs multiply narrow numbers that lie side by side in 32-bit words.

A target lists those that it has. `gemmc-fit-dot` brings a product to an instruction's types, the scheduler fits tiles
to its shape, and the C emitter uses it for each `vector.contract` that it fits.
"""

from __future__ import annotations

from typing import NamedTuple


class Instruction(NamedTuple):
    """It adds products to each 32-bit lane of a register. Integers are exact, and wrap."""

    left: str
    right: str
    """The sign and the width of a factor, such as u8 or s16; or bf16."""
    macro: str
    """What the C compiler defines if it may use the instruction."""
    registers: str
    """The constraint of its operands in inline assembly."""
    text: str
    """%0 is the sums, %1 is spare, and %2 and %3 are the factors."""
    side: int = 1
    """With 1, each lane gets the dot product of its word of each factor. With 2, four lanes are a 2x2 matrix, which
    gets the product of two rows and two columns of two words each."""

    @property
    def kind(self) -> str:
        return self.left + self.right

    @property
    def total(self) -> str:
        return "f32" if self.left == "bf16" else "i32"

    @property
    def word_terms(self) -> int:
        return 32 // bits_of(self.left)

    @property
    def terms(self) -> int:
        """How many terms of a sum it takes at once."""
        return self.word_terms * self.side


def bits_of(factor: str) -> int:
    return int(factor.lstrip("subf"))


_WORD_PAIRS = "vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
AVX2_WORDS = Instruction("s16", "s16", "__AVX2__", "x", _WORD_PAIRS)
AVX512_WORDS = Instruction("s16", "s16", "__AVX512BW__", "v", _WORD_PAIRS)
AVX2_VNNI = Instruction("u8", "s8", "__AVXVNNI__", "x", "%{vex%} vpdpbusd %3, %2, %0")
AVX512_VNNI = Instruction("u8", "s8", "__AVX512VNNI__", "v", "vpdpbusd %3, %2, %0")
AVX512_BF16 = Instruction("bf16", "bf16", "__AVX512BF16__", "v", "vdpbf16ps %3, %2, %0")
"""It adds the second product and then the first, rounds each sum to the nearest, and takes subnormal numbers for 0."""
NEON_DOT = Instruction("s8", "s8", "__ARM_FEATURE_DOTPROD", "w", "sdot %0.4s, %2.16b, %3.16b")
NEON_I8MM = Instruction("s8", "s8", "__ARM_FEATURE_MATMUL_INT8", "w", "smmla %0.4s, %2.16b, %3.16b", side=2)
KINDS = {each.kind: each for each in (AVX2_WORDS, AVX2_VNNI, NEON_DOT)}
"""One instruction for each pair of integer types."""
