"""exp, tanh, erf, sin and cos on vectors of floats, each within 2 ULP.

Each is a list of statements that make `y@` from `x@`. A copy of each statement is written for each of several vectors,
with its number in place of `@`, so that their long chains of dependent instructions overlap.
"""

from __future__ import annotations

from math import factorial


def _polynomial(result: str, variable: str, *coefficients: float) -> list[str]:
    first, *rest = coefficients
    steps = (f"{result} = $fma({result}, {variable}, zero + {coefficient}f);" for coefficient in rest)
    return [f"$F {result} = zero + {first}f;", *steps]


def _reduced(x: str) -> list[str]:
    """x = n * log(2) + r. These make `q@`, which is exp(r), and `shifted@`, whose low bits are n."""
    return [
        f"const $F shifted@ = $fma({x}, zero + 1.44269502f, zero + 0x1.8p23f), n@ = shifted@ - 0x1.8p23f;",
        f"const $F r@ = $fma(n@, zero + 2.12194442e-4f, $fma(n@, zero - 0.693359375f, {x}));",
        *_polynomial("q@", "r@", 0.00138146001, 0.00836871563, 0.0416683879, 0.166665206, 0.499999934),
        "q@ = $fma(q@, r@ * r@, r@) + 1;",
    ]


def _moderate_exp(x: str) -> list[str]:
    """`e@`, where it is known to be a normal number."""
    return [*_reduced(x), "const $F e@ = q@ * ($F)((($U)shifted@ + 127) << 23);"]


def _sine(function: str, turns: float) -> list[str]:
    """x = (n - turns) * pi + r, in doubles. Then Taylor's series gives sin(r), and the C library does for a huge x."""
    first, *rest = ((-1) ** n / factorial(2 * n + 1) for n in range(6, -1, -1))
    return [
        "const $D wide@ = __builtin_convertvector(x@, $D);",
        f"const $D shifted@ = (wide@ * 0x1.45f306dc9c883p-2 + {turns}) + 0x1.8p52, n@ = shifted@ - 0x1.8p52 - {turns};",
        "const $D r@ = wide@ - n@ * 0x1.921fb544p1 - n@ * 0x1.0b4611a626331p-33, square@ = r@ * r@;",
        f"$D p@ = square@ * {first} + {rest[0]};",
        *(f"p@ = p@ * square@ + {coefficient};" for coefficient in rest[1:]),
        "$F y@ = __builtin_convertvector(($D)(($L)(p@ * r@) ^ ($L)shifted@ << 63), $F);",
        "const $I huge@ = ($F)(($U)x@ << 1 >> 1) > 0x1p19f;",
        "if (__builtin_memcmp(&huge@, &zero, sizeof zero))"
        f" for (size_t i = 0; i < sizeof zero / 4; i++) y@[i] = huge@[i] ? __builtin_{function}f(x@[i]) : y@[i];",
    ]


# The polynomials of exp, tanh and erf are minimax fits of the relative error.
ERF_NEAR = (-0.000595387776, 0.00498597343, -0.0267617487, 0.112816837, -0.376124813, 0.128379148)
ERF_FAR = (0.000193810883, -0.00302247679, 0.0221447572, -0.103762299, -0.637373756, -1.12756276, -0.000222777203)
ERF_SWITCH = 0.93
_START = "const $F size@ = ($F)(($U)x@ << 1 >> 1), square@ = x@ * x@;"
_WITH_SIGN = "const $F y@ = ($F)(($U)$select(size@ >= {}f, far@, near@) | (($U)x@ & 0x80000000));"

FUNCTIONS = {
    # The power of two is applied in two halves, so that the result overflows and fades correctly. What is sure to give
    # 0 is masked, as some CPUs are very slow to underflow.
    "exp": [
        "const $I fades@ = x@ < -104;",
        "const $F capped@ = $lesser(zero + 89, ($F)(~fades@ & ($I)x@));",
        *_reduced("capped@"),
        "const $U both@ = ($U)shifted@ + (2 * 127 - 0x4b400000), half@ = both@ >> 1;",
        "const $F y@ = ($F)(~fades@ & ($I)(q@ * ($F)(half@ << 23) * ($F)((both@ - half@) << 23)));",
    ],
    "tanh": [
        _START,
        *_polynomial("p@", "square@", -0.00570498519, 0.0206390862, -0.053739715, 0.133314422, -0.333332819),
        "const $F twice@ = $lesser(zero + 40, size@ + size@);",
        *_moderate_exp("twice@"),
        "const $F near@ = $fma(p@ * square@, size@, size@), far@ = 1 - 2 / (e@ + 1);",
        _WITH_SIGN.format(0.625),
    ],
    "erf": [  # Away from zero, the polynomial gives log(1 - erf(x)).
        _START,
        "const $F capped@ = $lesser(zero + 4, size@);",
        *_polynomial("log@", "capped@", *ERF_FAR),
        *_moderate_exp("log@"),
        *_polynomial("p@", "square@", *ERF_NEAR),
        "const $F near@ = $fma(p@, size@, size@), far@ = 1 - e@;",
        _WITH_SIGN.format(ERF_SWITCH),
    ],
    "sin": _sine("sin", 0),
    "cos": _sine("cos", 0.5),
}


def statements(name: str, count: int) -> str:
    """For so many vectors at once."""
    copies = (step.replace("@", str(number)) for step in FUNCTIONS[name] for number in range(count))
    return "\n".join(["const $F zero = {0};", *copies])
