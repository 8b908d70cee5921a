"""Small C functions on vectors, written out for each width that a file uses."""

from __future__ import annotations

from string import Template

from gemmc.compiler.backends.c import transcendentals
from gemmc.compiler.backends.c.emitter import Shared
from gemmc.compiler.backends.c.transcendentals import statements
from gemmc.compiler.backends.c.types import Type, libm_name

_BITS = "$U bits = ($U)x, size = bits & 0x7fffffff;\n"
_CHOICE = (
    '#ifdef __AVX__\n__asm__("{} %2, %1, %0" : "=v"(a) : "v"(a), "vm"(b));\nreturn a;\n'
    "#else\nreturn $select(a {} b, a, b);\n#endif"
)
"""Of floats. It gives the second unless the comparison holds."""
_FUNCTIONS = {
    # Each is: result, parameters, body. F is a float type, and I and U are integers as wide. H, D and L are as
    # many uint16, double and uint64.
    "select": ("$F", "$I mask, $F a, $F b", "return ($F)((mask & ($I)a) | (~mask & ($I)b));"),
    "maximumf": ("$F", "$F a, $F b", "return ($F)(($I)$select((a > b) | (a != a), a, b) & (($I)a | (a != b)));"),
    "minimumf": ("$F", "$F a, $F b", "return ($F)(($I)$select((a < b) | (a != a), a, b) | (($I)a & (a == b)));"),
    "maxnumf": ("$F", "$F a, $F b", "return ($F)(($I)$select((a > b) | (b != b), a, b) & (($I)a | (a != b)));"),
    "minnumf": ("$F", "$F a, $F b", "return ($F)(($I)$select((a < b) | (b != b), a, b) | (($I)a & (a == b)));"),
    "lesser": ("$F", "$F a, $F b", _CHOICE.format("vminps", "<")),
    "greater": ("$F", "$F a, $F b", _CHOICE.format("vmaxps", ">")),
    **{name: ("$F", "$F x0", f"{statements(name, 1)}\nreturn y0;") for name in transcendentals.FUNCTIONS},
    "from_bf16": ("$F", "$H x", "return ($F)($widen(x) << 16);"),
    "to_bf16": (
        "$H",
        "$F x",
        "$U bits = ($U)x, nearest = bits + 0x7fff + (bits >> 16 & 1);\n"
        "return __builtin_convertvector(($U)$select(x != x, ($F)(bits | 0x400000), ($F)nearest) >> 16, $H);",
    ),
    "from_f16": (
        "$F",
        "$H x",
        "$U bits = __builtin_convertvector(x, $U), size = (bits & 0x7fff) << 13;\n"
        "$U normal = size + 0x38000000 + (($U)(size >= 0x0f800000) & 0x38000000);\n"
        "$F tiny = ($F)(size + 0x38800000) - 0x1p-14f;\n"
        "return ($F)(($U)$select(size < 0x00800000, tiny, ($F)normal) | (bits & 0x8000) << 16);",
    ),
    "to_f16": (
        "$H",
        "$F x",
        _BITS + "$U normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;\n"
        "$U tiny = ($U)(($F)size + 0.5f) - 0x3f000000, huge = 0x7c00 | (($U)(size > 0x7f800000) & 0x200);\n"
        "$F finite = $select(size < 0x38800000, ($F)tiny, ($F)normal);\n"
        "$U magnitude = ($U)$select(size >= 0x47800000, ($F)huge, finite);\n"
        "return __builtin_convertvector(magnitude | (bits >> 16 & 0x8000), $H);",
    ),
}
_HALF = "typedef __fp16 half __attribute__((vector_size(sizeof($H))));\n"
_CONVERSIONS = {
    "from_f16": _HALF + "return __builtin_convertvector((half)x, $F);",
    "to_f16": _HALF + "return ($H)__builtin_convertvector(x, half);",
}
_NATIVE = {
    ("from_f16", 16): "return __builtin_ia32_vcvtph2ps512_mask((GEMMC_SHORTS(32))x, ($F){0}, -1, 4);",
    ("from_f16", 8): "return __builtin_ia32_vcvtph2ps256((GEMMC_SHORTS(16))x);",
    ("from_f16", 4): "return __builtin_ia32_vcvtph2ps((GEMMC_SHORTS(16))(GEMMC_LONGS(16)){(long long)x});",
    ("to_f16", 16): "return ($H)__builtin_ia32_vcvtps2ph512_mask(x, 0, (GEMMC_SHORTS(32)){0}, -1);",
    ("to_f16", 8): "return ($H)__builtin_ia32_vcvtps2ph256(x, 0);",
    ("to_f16", 4): "return ($H)((GEMMC_LONGS(16))__builtin_ia32_vcvtps2ph(x, 0))[0];",
}
_FMA = {  # GCC would split a plain `a * b + c` again in a loop that accumulates.
    Type("f32", 16): ("__AVX512F__", "__builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4)"),
    Type("f64", 8): ("__AVX512F__", "__builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4)"),
    Type("f32", 8): ("__FMA__", "__builtin_ia32_vfmaddps256(a, b, c)"),
    Type("f64", 4): ("__FMA__", "__builtin_ia32_vfmaddpd256(a, b, c)"),
    Type("f32", 4): ("__FMA__", "__builtin_ia32_vfmaddps(a, b, c)"),
    Type("f64", 2): ("__FMA__", "__builtin_ia32_vfmaddpd(a, b, c)"),
    Type("f32", 1): ("__FMA__", "__builtin_fmaf(a, b, c)"),
    Type("f64", 1): ("__FMA__", "__builtin_fma(a, b, c)"),
}
_NEON_FMA = {Type("f32", 4): "__builtin_aarch64_fmav4sf(a, b, c)", Type("f64", 2): "__builtin_aarch64_fmav2df(a, b, c)"}


def call(shared: Shared, name: str, type: Type, *arguments: str) -> str:
    """A call of a helper on values of this type. A scalar takes a lane of the narrowest vector, and so equals it."""
    if provided := shared.provided(name, type):
        return f"{provided}({', '.join(arguments)})"
    if type.width > 1:
        return f"{_define(shared, name, type)}({', '.join(arguments)})"
    wide = Type(type.scalar, 128 // type.bits)
    types = [parameter.split()[0] for parameter in _fill(shared, _FUNCTIONS[name][1], wide).split(", ")]
    return call(shared, name, wide, *(f"({to}){{{value}}}" for to, value in zip(types, arguments, strict=True))) + "[0]"


def lanewise(shared: Shared, function: str, type: Type, *arguments: str) -> str:
    """A call of a function of the C library on each lane."""
    if type.scalar == "f32" and function in transcendentals.FUNCTIONS:
        return call(shared, function, type, *arguments)
    name, parameters = f"__builtin_{libm_name(function, type)}", "abc"[: len(arguments)]
    if type.width > 1:
        lanes = ", ".join(f"{parameter}[i]" for parameter in parameters)
        body = f"for (int i = 0; i < {type.width}; i++) a[i] = {name}({lanes});\nreturn a;"
        name = shared.helper(
            f"{function}_{type}", type, ", ".join(f"{type} {p}" for p in parameters), body, inline=False
        )
    return f"{name}({', '.join(arguments)})"


def several(shared: Shared, function: str, type: Type, count: int, inline: bool) -> tuple[str, str]:
    """A transcendental function of so many vectors, and the struct in which it gives as many."""
    struct, numbers = f"{shared.type(type)}x{count}", range(count)
    shared.definitions[struct] = f"typedef struct {{ {type} v[{count}]; }} {struct};"
    results = ", ".join(f"y{at}" for at in numbers)
    body = _fill(shared, f"{statements(function, count)}\nreturn ({struct}){{{{{results}}}}};", type)
    name, parameters = f"{function}_{struct}{'_inline' if inline else ''}", ", ".join(f"{type} x{at}" for at in numbers)
    return shared.helper(name, struct, parameters, body, inline), struct


def in_register(shared: Shared, type: Type) -> str:
    """The name of an identity whose result stays in a register.

    Without it, GCC loads a vector anew for each multiply-add that uses it, unless there are four or more.
    """
    body = f'#ifdef {_FMA[type][0]}\n__asm__("" : "+v"(x));\n#endif\nreturn x;'
    return shared.helper(f"in_register_{type}", type, f"{type} x", body)


def multiply_add(shared: Shared, type: Type) -> str:
    """The name of `a * b + c`, fused if the CPU can."""
    if provided := shared.provided("fma", type):
        return provided
    feature, fused = _FMA[type]
    if shared.target.name.startswith("neon"):
        feature, fused = "__aarch64__", _NEON_FMA.get(type, fused)
    clang = "#if defined(__clang__)\n#pragma clang fp contract(on)\nreturn a * b + c;"
    body = f"{clang}\n#elif defined({feature})\nreturn {fused};\n#else\nreturn a * b + c;\n#endif"
    return shared.helper(f"fma_{type}", type, f"{type} a, {type} b, {type} c", body)


def _define(shared: Shared, name: str, type: Type) -> str:
    result, parameters, body = _FUNCTIONS[name]
    if native := _NATIVE.get((name, type.width)):
        needs = f"defined({'__AVX512F__' if type.width == 16 else '__F16C__'})"
        generic = f"(defined(__clang__) && {needs}) || defined(__aarch64__)"
        body = f"#if {generic}\n{_CONVERSIONS[name]}\n#elif {needs}\n{native}\n#else\n{body}\n#endif"
    head = _fill(shared, result, type), _fill(shared, parameters, type)
    return shared.helper(f"{name}_{type}", *head, _fill(shared, body, type), name not in transcendentals.FUNCTIONS)


def _fill(shared: Shared, text: str, type: Type) -> str:
    types = {"F": type, "I": type.signed, "U": type.unsigned, "H": Type("u16", type.width)}
    types |= {"D": Type("f64", type.width), "L": Type("u64", type.width)}
    template = Template(text)
    names = template.get_identifiers()
    found = {name: str(shared.type(types[name])) for name in names if name in types}
    found |= {name: _define(shared, name, type) for name in names if name in _FUNCTIONS}
    if "fma" in names:
        found["fma"] = multiply_add(shared, type)
    if "widen" in names:
        found["widen"] = extension(shared, types["H"], types["U"])
    return template.substitute(found)


def round_to_odd(shared: Shared) -> str:
    """The name of a conversion from double to float after which rounding again is as good as rounding once."""
    body = (
        "union { float value; uint32_t bits; } near = {(float)x};\n"
        "const int away = __builtin_fabs(near.value) > __builtin_fabs(x);\n"
        "if (near.value != x && x == x) near.bits = (near.bits - away) | 1;\n"
        "return near.value;"
    )
    return shared.helper("round_to_odd", "float", "double x", body)


def extension(shared: Shared, source: Type, to: Type) -> str:
    """What to put before `(value)` to extend integers by their sign, or lack of one."""
    source, to = shared.type(source), shared.type(to)
    if to.width == 1:
        return f"({to})"
    body = f"return __builtin_convertvector(x, {to});"
    if source.width * source.bits >= 64 and to.width * to.bits >= 128:  # GCC would convert it in many small pieces.
        letters = "".join({8: "b", 16: "w", 32: "d", 64: "q"}[type.bits] for type in (source, to))
        name = f"vpmov{'z' if source.scalar[0] == 'u' else 's'}x{letters}"
        needs = "__AVX512BW__" if to.width * to.bits > 256 else "__AVX2__"
        fast = f'{to} y;\n__asm__("{name} %1, %0" : "=v"(y) : "vm"(x));\nreturn y;'
        body = f"#if defined({needs}) && !defined(__clang__)\n{fast}\n#else\n{body}\n#endif"
    return shared.helper(f"{to}_of_{source}", to, f"{source} x", body)
