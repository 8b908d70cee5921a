"""Random networks on f32, written as exporters write them: each transpose, broadcast and reshape is an op."""

from math import prod

import numpy as np

LETTERS = "abcdefg"


def map_of(loops, indices):
    return f"affine_map<({', '.join(loops)}) -> ({', '.join(indices)})>"


class Network:
    """A value is a name with a shape in `shapes`. The length `rows` is dynamic in some."""

    def __init__(self, rng):
        self.rng, self.lines, self.shapes, self.arguments, self.weights = rng, [], {}, {}, []
        self.rows, self.is_dynamic = rng.choice([7, 13, 37, 71]), rng.random() < 0.3
        if rng.random() < 0.35:
            self.is_dynamic = False
            x = self.argument([rng.choice([1, 2]), rng.choice([1, 3, 8, 20]), rng.choice([5, 9]), rng.choice([6, 15])])
            layers = [self.convolve, self.convolve, self.depthwise, self.pool, self.batch_norm, self.activate]
        else:
            x = self.argument([rng.choice([1, 2, 3]), self.rows, rng.choice([4, 6, 16, 40])])
            layers = [self.linear, self.linear, self.quantized, self.norm, self.softmax, self.attend, self.activate]
            layers += [self.rotate]
        seen = [x]
        for _ in range(rng.randint(2, 5)):
            x = rng.choice(layers)(x)
            if (alike := [each for each in seen if self.shapes[each] == self.shapes[x]]) and rng.random() < 0.4:
                x = self.binary("add", x, rng.choice(alike))
            seen.append(x)
        self.results = [x, *rng.sample(seen[1:-1], rng.random() < 0.2)]

    def text(self):
        parameters = ", ".join(f"{name}: {self.type(name, array)}" for name, array in self.arguments.items())
        types, first = ", ".join(map(self.type, self.results)), next(iter(self.arguments))
        start = [f"%{word} = arith.constant {n} : index" for word, n in (("one", 1), ("two", 2))]
        start += [f"%{word} = arith.constant {n} : f32" for word, n in (("zero", 0.0), ("least", "0xFF800000"))]
        start += ["%half = arith.constant 0.5 : f32", f"%rows = tensor.dim {first}, %one : {self.type(first)}"]
        body = "\n".join([*start, *self.lines, f"return {', '.join(self.results)} : {types}"])
        return f"func.func @f({parameters}) -> ({types}) {{\n{body}\n}}"

    def sizes(self, shape, dynamic):
        return [dynamic if self.is_dynamic and size == self.rows else str(size) for size in shape]

    def type(self, value, array=None):
        array = self.arguments.get(value) if isinstance(value, str) else array
        shape = self.shapes[value] if isinstance(value, str) else value
        element = "i8" if array is not None and array.dtype == np.int8 else "f32"
        return f"tensor<{''.join(f'{size}x' for size in self.sizes(shape, '?'))}{element}>"

    def op(self, text, shape):
        name = f"%v{len(self.shapes)}"
        self.shapes[name] = list(shape)
        self.lines.append(f"{name} = {text.replace('RESULT', self.type(shape))}")
        return name

    def argument(self, shape, scale=1.0, dtype=np.float32):
        name = f"%x{len(self.shapes)}"
        values = np.random.default_rng(len(self.shapes)).standard_normal(shape) * scale
        self.shapes[name], self.arguments[name] = list(shape), values.astype(dtype)
        return name

    def weight(self, *shape):
        """A constant, or an argument that may be bound."""
        name = self.argument(shape, prod(shape[1:]) ** -0.5)
        if self.rng.random() < 0.5:
            return self.op(f'arith.constant dense<"0x{self.arguments.pop(name).tobytes().hex()}"> : RESULT', shape)
        self.weights.append(len(self.arguments) - 1)
        return name

    def start(self, shape, value=None):
        sizes = ", ".join(size for size in self.sizes(shape, "%rows") if size == "%rows")
        empty = self.op(f"tensor.empty({sizes}) : RESULT", shape)
        return self.op(f"linalg.fill ins({value} : f32) outs({empty} : RESULT) -> RESULT", shape) if value else empty

    def linalg(self, name, inputs, shape, value=None, rest="-> RESULT"):
        operands = f"ins({', '.join(inputs)} : {', '.join(map(self.type, inputs))})"
        return self.op(f"linalg.{name} {operands} outs({self.start(shape, value)} : RESULT) {rest}", shape)

    def generic(self, inputs, indices, shape, body):
        loops = LETTERS[: len(shape)]
        maps = ", ".join(map_of(loops, each) for each in (*indices, loops))
        head = f"generic {{indexing_maps = [{maps}], iterator_types = {['parallel'] * len(loops)}}}".replace("'", '"')
        arguments = "".join(f"%e{at}: {self.type(each).split('x')[-1][:-1]}, " for at, each in enumerate(inputs))
        return self.linalg(
            head, inputs, shape, rest=f"{{\n^bb0({arguments}%o: f32):\n{body}\nlinalg.yield %r : f32\n}} -> RESULT"
        )

    def pointwise(self, x, body):
        return self.generic([x], [LETTERS[: len(self.shapes[x])]], self.shapes[x], body)

    def binary(self, name, x, y):
        return self.linalg(name, [x, y], self.shapes[x])

    def transpose(self, x, *order):
        return self.linalg("transpose", [x], [self.shapes[x][dim] for dim in order], rest=f"permutation = {[*order]}")

    def spread(self, x, shape, *kept):
        added = [dim for dim in range(len(shape)) if dim not in kept]
        return self.linalg("broadcast", [x], shape, rest=f"dimensions = {added}")

    def collapse(self, x, *groups):
        shape = [prod(self.shapes[x][dim] for dim in group) for group in groups]
        return self.op(f"tensor.collapse_shape {x} {[*groups]} : {self.type(x)} into RESULT", shape)

    def expand(self, x, shape, *groups):
        sizes = ", ".join(self.sizes(shape, "%rows"))
        return self.op(
            f"tensor.expand_shape {x} {[*groups]} output_shape [{sizes}] : {self.type(x)} into RESULT", shape
        )

    def over_rows(self, x, combiner, start):
        """Reduced along its last dimension, and broadcast again."""
        shape = self.shapes[x]
        line = self.linalg(f"reduce {{ arith.{combiner} }}", [x], shape[:-1], start, f"dimensions = [{len(shape) - 1}]")
        return self.spread(line, shape, *range(len(shape) - 1))

    def activate(self, x):
        bodies = ["%r = arith.maximumf %e0, %zero : f32", "%r = math.tanh %e0 : f32", "%r = math.sin %e0 : f32"]
        bodies += ["%t = math.erf %e0 : f32\n%r = arith.mulf %t, %e0 : f32"]
        bodies += ["%n = arith.constant 3 : i64\n%t = math.cos %e0 : f32\n%r = math.fpowi %t, %n : f32, i64"]
        return self.pointwise(x, self.rng.choice(bodies))

    def linear(self, x, weights=None):
        batch, rows, width = self.shapes[x]
        weights = self.transpose(weights or self.weight(self.rng.choice([4, 6, 18, 40]), width), 1, 0)
        shape = [batch, rows, self.shapes[weights][1]]
        if (batch == 1 or not self.is_dynamic) and self.rng.random() < 0.5:
            flat = self.linalg("matmul", [self.collapse(x, [0, 1], [2]), weights], [batch * rows, shape[2]], "%zero")
            y = self.expand(flat, shape, [0, 1], [2])
        else:
            y = self.linalg("batch_matmul", [x, self.spread(weights, [batch, width, shape[2]], 1, 2)], shape, "%zero")
        return self.binary("add", y, self.spread(self.weight(shape[2]), shape, 2)) if self.rng.random() < 0.7 else y

    def quantized(self, x):
        shape = [self.rng.choice([6, 18, 32]), 2, self.shapes[x][2] // 2]
        codes = self.argument(shape, 4, np.int8)
        self.weights.append(len(self.arguments) - 1)
        body = "%t = arith.sitofp %e0 : i8 to f32\n%u = arith.mulf %t, %e1 : f32\n%r = arith.mulf %u, %half : f32"
        weights = self.generic([codes, self.weight(*shape[:2])], ["abc", "ab"], shape, body)
        return self.activate(self.linear(x, self.collapse(weights, [0], [1, 2])))

    def norm(self, x):
        if self.rng.random() < 0.5:
            body = f"%n = arith.constant {self.shapes[x][2]}.0 : f32\n%r = arith.divf %e0, %n : f32"
            x = self.binary("sub", x, self.pointwise(self.over_rows(x, "addf", "%zero"), body))
        squares = self.over_rows(self.binary("mul", x, x), "addf", "%zero")
        x = self.binary("mul", x, self.pointwise(squares, "%t = arith.addf %e0, %half : f32\n%r = math.rsqrt %t : f32"))
        return self.binary("mul", x, self.spread(self.weight(self.shapes[x][2]), self.shapes[x], 2))

    def softmax(self, x):
        shape = self.shapes[x]
        if self.rng.random() < 0.3:
            return self.linalg(f"softmax dimension({self.rng.choice([1, 2, 2])})", [x], shape)
        powers = self.linalg("exp", [self.binary("sub", x, self.over_rows(x, "maximumf", "%least"))], shape)
        return self.binary("div", powers, self.over_rows(powers, "addf", "%zero"))

    def attend(self, x):
        batch, rows, width = self.shapes[x]
        heads = self.rng.choice([1, 2])
        split = [batch, rows, heads, width // heads]
        q, k, v = (
            self.collapse(self.transpose(self.expand(each, split, [0], [1], [2, 3]), 0, 2, 1, 3), [0, 1], [2], [3])
            for each in (self.linear(x, self.weight(width, width)), self.activate(x), x)
        )
        scores = self.linalg("batch_matmul", [q, self.transpose(k, 0, 2, 1)], [batch * heads, rows, rows], "%zero")
        body = "%r = arith.mulf %e0, %half : f32"
        if self.rng.random() < 0.5:
            body = "%i = linalg.index 1 : index\n%j = linalg.index 2 : index\n%m = arith.cmpi sle, %j, %i : index\n"
            body += "%r = arith.select %m, %e0, %least : f32"
        y = self.linalg("batch_matmul", [self.softmax(self.pointwise(scores, body)), v], self.shapes[v], "%zero")
        y = self.expand(y, [batch, heads, rows, width // heads], [0, 1], [2], [3])
        return self.collapse(self.transpose(y, 0, 2, 1, 3), [0], [1], [2, 3])

    def rotate(self, x):
        half = [*self.shapes[x][:2], self.shapes[x][2] // 2]
        sizes = ", ".join(self.sizes(half, "%rows"))
        first, second = (
            self.op(f"tensor.extract_slice {x}[0, 0, {at}] [{sizes}] [1, 1, 1] : {self.type(x)} to RESULT", half)
            for at in (0, half[2])
        )
        parts = f"{self.linalg('negf', [second], half)}, {first} : ({self.type(half)}, {self.type(half)})"
        return self.binary("add", self.op(f"tensor.concat dim(2) {parts} -> RESULT", self.shapes[x]), self.activate(x))

    def window(self, name, x, weights_of, channels, value):
        size, stride, dilation = (self.rng.choice(each) for each in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 1, 2]))
        batch, _, *sides = shape = self.shapes[x]
        reach = (size - 1) * dilation
        if border := (reach + 1) // 2 if min(sides) <= reach or self.rng.random() < 0.7 else 0:
            widths, sides = [0, 0, border, border], [side + 2 * border for side in sides]
            body = "{\n^bb0(%i: index, %j: index, %k: index, %l: index):\ntensor.yield %zero : f32\n}"
            x = self.op(f"tensor.pad {x} low{widths} high{widths} {body} : {self.type(x)} to RESULT", shape[:2] + sides)
        steps = f"{{strides = dense<{stride}> : vector<2xi64>, dilations = dense<{dilation}> : vector<2xi64>}}"
        result = [batch, channels, *((side - reach - 1) // stride + 1 for side in sides)]
        return self.linalg(f"{name} {steps}", [x, weights_of(size)], result, value)

    def convolve(self, x):
        filters, channels = self.rng.choice([1, 5, 16, 27]), self.shapes[x][1]
        return self.window("conv_2d_nchw_fchw", x, lambda n: self.weight(filters, channels, n, n), filters, "%zero")

    def depthwise(self, x):
        channels = self.shapes[x][1]
        return self.window("depthwise_conv_2d_nchw_chw", x, lambda n: self.weight(channels, n, n), channels, "%zero")

    def pool(self, x):
        name, value = self.rng.choice([("pooling_nchw_max", "%least"), ("pooling_nchw_sum", "%zero")])
        return self.window(name, x, lambda n: self.start([n, n]), self.shapes[x][1], value)

    def batch_norm(self, x):
        shape = self.shapes[x]
        body = "%t = arith.subf %e0, %e1 : f32\n%u = arith.mulf %t, %e2 : f32\n%r = arith.addf %u, %e3 : f32"
        return self.generic([x, *(self.weight(shape[1]) for _ in range(3))], ["abcd", *"bbb"], shape, body)
