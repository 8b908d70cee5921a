"""exp, tanh and erf on vectors of floats, each within 2 ULP. The polynomials are minimax fits of the relative error."""

from __future__ import annotations


def _polynomial(variable: str, *coefficients: float) -> str:
    first, *rest = coefficients
    steps = "".join(f"p = $fma(p, {variable}, zero + {coefficient}f);\n" for coefficient in rest)
    return f"p = zero + {first}f;\n{steps}"


ERF_NEAR = (-0.000595387776, 0.00498597343, -0.0267617487, 0.112816837, -0.376124813, 0.128379148)
ERF_FAR = (0.000193810883, -0.00302247679, 0.0221447572, -0.103762299, -0.637373756, -1.12756276, -0.000222777203)
ERF_SWITCH = 0.93
_START = "const $F zero = {0}, size = ($F)(($U)x << 1 >> 1), square = x * x;\n$F p;\n"
_WITH_SIGN = "return ($F)(($U)$select(size >= {}f, far, near) | (($U)x & 0x80000000));"

BODIES = {
    # x = n * log(2) + r. The power of two is applied in two halves, so that the result overflows and fades correctly.
    "exp": (
        "const $F zero = {0}, magic = zero + 0x1.8p23f;\n"
        "x = $select(x < -104, zero - 104, $select(x > 89, zero + 89, x));\n"
        "const $F shifted = $fma(x, zero + 1.44269502f, magic), n = shifted - magic;\n"
        "$F p, r = $fma(n, zero + 2.12194442e-4f, $fma(n, zero - 0.693359375f, x));\n"
        + _polynomial("r", 0.00138146001, 0.00836871563, 0.0416683879, 0.166665206, 0.499999934)
        + "const $I power = ($I)(($U)shifted - ($U)magic), half = power >> 1;\n"
        "return ($fma(p, r * r, r) + 1) * ($F)((($U)half + 127) << 23) * ($F)((($U)(power - half) + 127) << 23);"
    ),
    "tanh": (
        _START
        + _polynomial("square", -0.00570498519, 0.0206390862, -0.053739715, 0.133314422, -0.333332819)
        + "const $F near = $fma(p * square, size, size), far = 1 - 2 / ($exp(size + size) + 1);\n"
        + _WITH_SIGN.format(0.625)
    ),
    # Away from zero, the polynomial gives log(1 - erf(x)).
    "erf": (
        _START
        + _polynomial("square", *ERF_NEAR)
        + "const $F near = $fma(p, size, size), capped = $select(size > 4, zero + 4, size);\n"
        + _polynomial("capped", *ERF_FAR)
        + "const $F far = 1 - $exp(p);\n"
        + _WITH_SIGN.format(ERF_SWITCH)
    ),
}
