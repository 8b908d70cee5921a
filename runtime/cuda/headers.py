"""The text of the primitives that a CUDA file starts with."""

from __future__ import annotations

from importlib.resources import files


def header(name: str) -> str:
    """`primitives.cuh` for kernels, or `host.cuh` for a launcher."""
    return files("gemmc.runtime.cuda").joinpath(name).read_text().strip()


def wgmma(
    element: str, n: int, transpose_a: bool = False, transpose_b: bool = False, a_in_registers: bool = False
) -> tuple[str, str]:
    """The name and definition of `name(site, d, a, b, accumulate)`: one wgmma of 64 x n, on f16, bf16 or i8."""
    integer, count = element == "i8", n // 2
    name = f"wgmma_n{n}_{element}{'_ra' * a_in_registers}{'_ta' * transpose_a}{'_tb' * transpose_b}"
    shape = f"m64n{n}k32.s32.s8.s8" if integer else f"m64n{n}k16.f32.{element}.{element}"
    transposes = [transpose_b] if a_in_registers else [transpose_a, transpose_b]
    flags = [] if integer else [1, 1, *map(int, transposes)]
    inputs = [f'"r"(a[{at}])' for at in range(4)] if a_in_registers else ['"l"(a)']
    slots = [f"%{at}" for at in range(count + len(inputs) + 2)]
    *a_slots, b_slot, accumulate = slots[count:]
    operands = [f"{{{', '.join(a_slots)}}}" if a_in_registers else a_slots[0], b_slot, "p", *map(str, flags)]
    outputs = [f'"+{"r" if integer else "f"}"(d[{at}])' for at in range(count)]
    registers = _rows(slots[:count], 16, ', "\n      "')
    bound = _rows(outputs, 8, ",\n        ")
    d = f"{'int32_t' if integer else 'float'} (&d)[{count}]"
    a = "const uint32_t (&a)[4]" if a_in_registers else "uint64_t a"
    kind = f"gpu::{'S8' if integer else element.upper()}, {n}, {int(transpose_a)}, {int(transpose_b)}"
    text = f"""\
GEMMC_DEVICE void {name}(int site, {d}, {a}, uint64_t b, int accumulate) {{
#ifdef GEMMC_SIMULATOR
  gpu::wgmma(site, {{{kind}}}, d, a, b, accumulate);
#else
  asm volatile(
      "{{ .reg .pred p; setp.ne.u32 p, {accumulate}, 0; wgmma.mma_async.sync.aligned.{shape} {{"
      "{registers}}}, "
      "{", ".join(operands)}; }}"
      : {bound}
      : {", ".join(inputs)}, "l"(b), "r"(accumulate) : "memory");
#endif
}}"""
    return name, text


def _rows(words: list[str], width: int, separator: str) -> str:
    return separator.join(", ".join(words[at : at + width]) for at in range(0, len(words), width))
