"""What each op gives. After `// =>` stands the op's result as mlir-runner prints it."""

import re

import pytest

from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.runtime.interpreter import Interpreter

PRELUDE = """
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%c3 = arith.constant 3 : index
%c7 = arith.constant 7 : index
%nine = arith.constant 9.0 : f32
%t = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
%v = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : vector<2x3xf32>
%m = memref.alloc() : memref<2x3xf32>
vector.transfer_write %v, %m[%c0, %c0] : vector<2x3xf32>, memref<2x3xf32>
"""
PROGRAMS = {
    "integers": """
%a = arith.constant dense<[-128, -7, 7, 127]> : vector<4xi8>
%b = arith.constant dense<[3, 2, -2, 5]> : vector<4xi8>
%0 = arith.addi %a, %b : vector<4xi8> // => ( -125, -5, 5, -124 )
%1 = arith.muli %a, %b : vector<4xi8> // => ( -128, -14, -14, 123 )
%2 = arith.divsi %a, %b : vector<4xi8> // => ( -42, -3, -3, 25 )
%3 = arith.divui %a, %b : vector<4xi8> // => ( 42, 124, 0, 25 )
%4 = arith.remsi %a, %b : vector<4xi8> // => ( -2, -1, 1, 2 )
%5 = arith.floordivsi %a, %b : vector<4xi8> // => ( -43, -4, -4, 25 )
%6 = arith.ceildivsi %a, %b : vector<4xi8> // => ( -42, -3, -3, 26 )
%7 = arith.ceildivui %a, %b : vector<4xi8> // => ( 43, 125, 1, 26 )
%8 = arith.maxui %a, %b : vector<4xi8> // => ( -128, -7, -2, 127 )
%9 = arith.cmpi ult, %a, %b : vector<4xi8> // => ( 0, 0, 1, 0 )
%10 = "arith.extsi"(%9) : (vector<4xi1>) -> vector<4xi32> // => ( 0, 0, -1, 0 )
%11 = "arith.extui"(%a) : (vector<4xi8>) -> vector<4xi32> // => ( 128, 249, 7, 127 )
%12 = "arith.trunci"(%b) : (vector<4xi8>) -> vector<4xi1> // => ( 1, 0, 0, 1 )
%13 = arith.cmpi slt, %12, %9 : vector<4xi1> // => ( 1, 0, 0, 1 )
%14 = arith.addi %12, %9 : vector<4xi1> // => ( 1, 0, 1, 1 )
%15 = math.ctlz %a : vector<4xi8> // => ( 0, 0, 5, 1 )
%16 = math.cttz %a : vector<4xi8> // => ( 7, 0, 0, 0 )
%17 = math.ctpop %a : vector<4xi8> // => ( 1, 6, 3, 7 )
%18 = arith.shrui %a, %15 : vector<4xi8> // => ( -128, -7, 0, 63 )
%19 = math.ipowi %b, %16 : vector<4xi8> // => ( -117, 1, 1, 1 )
%high, %low = arith.mulsi_extended %a, %b : vector<4xi8>
%20 = arith.xori %high, %low : vector<4xi8> // => ( 126, 13, 13, 121 )
%21 = arith.subi %c0, %c1 : index // => 18446744073709551615
""",
    "floats": """
%a = arith.constant dense<[0.0, -0.0, 0x7FC00000, 2.5, -0.5]> : vector<5xf32>
%b = arith.constant dense<[-0.0, 0.0, 1.0, 0x7FC00000, 1234567.0]> : vector<5xf32>
%0 = arith.maximumf %a, %b : vector<5xf32> // => ( 0, 0, nan, nan, 1.23457e+06 )
%1 = arith.minimumf %a, %b : vector<5xf32> // => ( -0, -0, nan, nan, -0.5 )
%2 = arith.cmpf one, %a, %b : vector<5xf32> // => ( 0, 0, 0, 0, 1 )
%3 = arith.cmpf uge, %a, %b : vector<5xf32> // => ( 1, 1, 1, 1, 0 )
%4 = arith.select %2, %a, %b : vector<5xi1>, vector<5xf32> // => ( -0, 0, 1, nan, -0.5 )
%5 = math.round %a : vector<5xf32> // => ( 0, -0, nan, 3, -1 )
%6 = math.roundeven %a : vector<5xf32> // => ( 0, -0, nan, 2, -0 )
%7 = math.erf %a : vector<5xf32> // => ( 0, -0, nan, 0.999593, -0.5205 )
%8 = math.rsqrt %b : vector<5xf32> // => ( -inf, inf, 1, nan, 0.0009 )
%9 = arith.truncf %b : vector<5xf32> to vector<5xbf16> // => ( -0, 0, 1, nan, 1.23699e+06 )
%10 = arith.truncf %b : vector<5xf32> to vector<5xf16> // => ( -0, 0, 1, nan, inf )
%tenth = arith.constant 0.1 : f64
%ten = arith.constant 10.0 : f64
%minus = arith.constant -1.0 : f64
%11 = math.fma %tenth, %ten, %minus : f64 // => 5.55112e-17
%x = arith.truncf %tenth : f64 to f32
%y = arith.truncf %ten : f64 to f32
%z = arith.truncf %minus : f64 to f32
%12 = math.fma %x, %y, %z : f32 // => 1.49012e-08
%13 = arith.bitcast %x : f32 to i32 // => 1036831949
%14 = arith.uitofp %13 : i32 to f16 // => inf
""",
    "control": """
%0 = scf.for %i = %c1 to %c7 step %c2 iter_args(%s = %c0) -> (index) { // => 9
  %n = arith.addi %s, %i : index
  scf.yield %n : index
}
%1 = scf.while (%i = %c1) : (index) -> index { // => 9
  %more = arith.cmpi slt, %i, %c7 : index
  scf.condition(%more) %i : index
} do {
^bb0(%j: index):
  %n = arith.muli %j, %c3 : index
  scf.yield %n : index
}
%2 = scf.index_switch %c2 -> index // => 7
case 1 { scf.yield %c1 : index }
case 2 { scf.yield %c7 : index }
default { scf.yield %c0 : index }
%3 = "scf.parallel"(%c0, %c0, %c2, %c3, %c1, %c2, %nine) <{operandSegmentSizes = array<i32: 2, 2, 2, 1>}> ({ // => 23
^bb0(%i: index, %j: index):
  %x = memref.load %m[%i, %j] : memref<2x3xf32>
  "scf.reduce"(%x) ({
  ^bb0(%p: f32, %q: f32):
    %r = arith.addf %p, %q : f32
    "scf.reduce.return"(%r) : (f32) -> ()
  }) : (f32) -> ()
}) : (index, index, index, index, index, index, f32) -> f32
%4 = scf.forall (%i) in (2) shared_outs(%o = %t) -> tensor<2x3xf32> { // => ( ( 1, 4, 6 ), ( 4, 1, 3 ) )
  %j = affine.apply affine_map<(i) -> (1 - i)>(%i)
  %row = tensor.extract_slice %t[%j, 0] [1, 2] [1, 2] : tensor<2x3xf32> to tensor<2xf32>
  scf.forall.in_parallel {
    tensor.parallel_insert_slice %row into %o[%i, 1] [1, 2] [1, 1] : tensor<2xf32> into tensor<2x3xf32>
  }
}
%5 = affine.min affine_map<(i)[s] -> ((i - 9) mod 5 + 3, s ceildiv 2)>(%c1)[%c7] // => 4
%6 = affine.max affine_map<(i)[s] -> ((i - 9) floordiv s + 5, 2)>(%c1)[%c7] // => 3
%7 = affine.load %m[%c0 + 1, %c1 * 2] : memref<2x3xf32> // => 6
""",
    "tensors": """
%0 = tensor.insert %nine into %t[%c1, %c0] : tensor<2x3xf32> // => ( ( 1, 2, 3 ), ( 9, 5, 6 ) )
%1 = tensor.concat dim(1) %t, %0 // => ( ( 1, 2, 3, 1, 2, 3 ), ( 4, 5, 6, 9, 5, 6 ) )
  : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
%2 = tensor.collapse_shape %t [[0, 1]] : tensor<2x3xf32> into tensor<6xf32> // => ( 1, 2, 3, 4, 5, 6 )
%3 = tensor.expand_shape %2 [[0, 1]] output_shape [3, 2] // => ( ( 1, 2 ), ( 3, 4 ), ( 5, 6 ) )
  : tensor<6xf32> into tensor<3x2xf32>
%4 = tensor.pad %t low[1, 0] high[0, 1] { // => ( ( 0, 1, 2, 3 ), ( 1, 2, 3, 4 ), ( 4, 5, 6, 5 ) )
^bb0(%i: index, %j: index):
  %sum = arith.addi %i, %j : index
  %n = arith.index_cast %sum : index to i32
  %x = arith.sitofp %n : i32 to f32
  tensor.yield %x : f32
} : tensor<2x3xf32> to tensor<3x4xf32>
%5 = tensor.from_elements %c1, %c7 : tensor<2xindex> // => ( 1, 7 )
%6 = tensor.splat %nine : tensor<2xf32> // => ( 9, 9 )
%7 = tensor.extract_slice %2[5] [3] [-2] : tensor<6xf32> to tensor<3xf32> // => ( 6, 4, 2 )
%8 = tensor.insert_slice %6 into %t[0, 1] [2, 1] [1, 1] // => ( ( 1, 9, 3 ), ( 4, 9, 6 ) )
  : tensor<2xf32> into tensor<2x3xf32>
%9 = bufferization.alloc_tensor() copy(%t) : tensor<2x3xf32> // => ( ( 1, 2, 3 ), ( 4, 5, 6 ) )
""",
    "memrefs": """
%0 = memref.subview %m[0, 1] [2, 1] [1, 1] : memref<2x3xf32> to memref<2xf32, strided<[3], offset: 1>>
memref.store %nine, %0[%c1] : memref<2xf32, strided<[3], offset: 1>>
%1 = memref.collapse_shape %m [[0, 1]] : memref<2x3xf32> into memref<6xf32> // => ( 1, 2, 3, 4, 9, 6 )
%2 = memref.expand_shape %1 [[0, 1]] output_shape [3, 2] // => ( ( 1, 2 ), ( 3, 4 ), ( 9, 6 ) )
  : memref<6xf32> into memref<3x2xf32>
%base, %offset, %size, %stride = memref.extract_strided_metadata %0
  : memref<2xf32, strided<[3], offset: 1>> -> memref<f32>, index, index, index
%3 = memref.reinterpret_cast %base to offset: [%offset], // => ( ( 2, 3 ), ( 9, 6 ) )
  sizes: [2, 2], strides: [%stride, 1]
  : memref<f32> to memref<2x2xf32, strided<[?, 1], offset: ?>>
%bytes = memref.alloca() : memref<16xi8>
%4 = memref.view %bytes[%c0][] : memref<16xi8> to memref<2xf32>
memref.copy %0, %4 : memref<2xf32, strided<[3], offset: 1>> to memref<2xf32>
%5 = memref.view %bytes[%c2][] : memref<16xi8> to memref<3xi16> // => ( 16384, 0, 16656 )
memref.prefetch %m[%c7, %c7], read, locality<3>, data : memref<2x3xf32>
%6 = memref.rank %m : memref<2x3xf32> // => 2
%7 = bufferization.to_tensor %m restrict : memref<2x3xf32> to tensor<2x3xf32> // => ( ( 1, 2, 3 ), ( 4, 9, 6 ) )
""",
    "transfers": """
%0 = vector.transfer_read %t[%c1, %c1], %nine : tensor<2x3xf32>, vector<2x3xf32> // => ( ( 5, 6, 9 ), ( 9, 9, 9 ) )
%1 = vector.transfer_read %m[%c0, %c1], // => ( ( ( 2, 5 ), ( 2, 5 ) ), ( ( 3, 6 ), ( 3, 6 ) ), ( ( 9, 9 ), ( 9, 9 ) ) )
  %nine
  {permutation_map = affine_map<(i, j) -> (j, 0, i)>, in_bounds = [false, true, true]}
  : memref<2x3xf32>, vector<3x2x2xf32>
%mask = vector.create_mask %c1, %c2 : vector<2x3xi1> // => ( ( 1, 1, 0 ), ( 0, 0, 0 ) )
%2 = vector.transfer_read %m[%c1, %c1], %nine, %mask // => ( ( 5, 9 ), ( 6, 9 ), ( 9, 9 ) )
  {permutation_map = affine_map<(i, j) -> (j, i)>, in_bounds = [true, true]} : memref<2x3xf32>, vector<3x2xf32>
%3 = vector.transfer_write %v, %t[%c0, %c1] // => ( ( 1, 1, 4 ), ( 4, 2, 5 ) )
  {permutation_map = affine_map<(i, j) -> (j, i)>}
  : vector<2x3xf32>, tensor<2x3xf32>
%4 = vector.mask %mask { // => ( ( 1, 2, 3 ), ( 4, 1, 2 ) )
  vector.transfer_write %v, %t[%c1, %c1] {in_bounds = [true, true]} : vector<2x3xf32>, tensor<2x3xf32>
} : vector<2x3xi1> -> tensor<2x3xf32>
%5 = vector.transfer_read %m[%c1, %c7], %nine : memref<2x3xf32>, vector<2xf32> // => ( 9, 9 )
%6 = vector.transfer_read %m[%c1, %c2], %nine : memref<2x3xf32>, vector<f32> // => ( 6 )
%7 = vector.load %m[%c1, %c0] : memref<2x3xf32>, vector<3xf32> // => ( 4, 5, 6 )
%two = vector.constant_mask [2] : vector<3xi1>
%8 = vector.maskedload %m[%c0, %c1], %two, %7 // => ( 2, 3, 6 )
  : memref<2x3xf32>, vector<3xi1>, vector<3xf32> into vector<3xf32>
vector.store %8, %m[%c1, %c0] : memref<2x3xf32>, vector<3xf32>
vector.maskedstore %m[%c0, %c1], %two, %7 : memref<2x3xf32>, vector<3xi1>, vector<3xf32>
%9 = memref.assume_alignment %m, 4 : memref<2x3xf32> // => ( ( 1, 4, 5 ), ( 2, 3, 6 ) )
""",
    "vectors": """
%0 = vector.transpose %v, [1, 0] : vector<2x3xf32> to vector<3x2xf32> // => ( ( 1, 4 ), ( 2, 5 ), ( 3, 6 ) )
%1 = vector.shape_cast %0 : vector<3x2xf32> to vector<6xf32> // => ( 1, 4, 2, 5, 3, 6 )
%2 = vector.extract %v[1] : vector<3xf32> from vector<2x3xf32> // => ( 4, 5, 6 )
%3 = vector.insert %nine, %2[%c1] : f32 into vector<3xf32> // => ( 4, 9, 6 )
%4 = vector.broadcast %3 : vector<3xf32> to vector<2x3xf32> // => ( ( 4, 9, 6 ), ( 4, 9, 6 ) )
%5 = vector.shuffle %2, %3 [4, 0] : vector<3xf32>, vector<3xf32> // => ( 9, 4 )
%6 = vector.bitcast %5 : vector<2xf32> to vector<4xi16> // => ( 0, 16656, 0, 16512 )
%7 = vector.step : vector<3xindex> // => ( 0, 1, 2 )
%8 = vector.fma %v, %v, %4 : vector<2x3xf32> // => ( ( 5, 13, 15 ), ( 20, 34, 42 ) )
%9 = vector.outerproduct %5, %2, %v : vector<2xf32>, vector<3xf32> // => ( ( 37, 47, 57 ), ( 20, 25, 30 ) )
%10 = vector.outerproduct %2, %nine, %3 {kind = #vector.kind<mul>} : vector<3xf32>, f32 // => ( 144, 405, 324 )
%11 = vector.reduction <mul>, %1 : vector<6xf32> into f32 // => 720
%12 = vector.reduction <minsi>, %6 : vector<4xi16> into i16 // => 0
%13 = vector.multi_reduction <maximumf>, %v, %5 [1] : vector<2x3xf32> to vector<2xf32> // => ( 9, 6 )
%mask = vector.create_mask %c1, %c2 : vector<2x3xi1>
%14 = vector.mask %mask { // => ( 5, 7, 6 )
  vector.multi_reduction <add>, %v, %2 [0] : vector<2x3xf32> to vector<3xf32>
} : vector<2x3xi1> -> vector<3xf32>
%15 = vector.mask %mask { // => ( ( 37, 47, 3 ), ( 4, 5, 6 ) )
  vector.outerproduct %5, %2, %v : vector<2xf32>, vector<3xf32>
} : vector<2x3xi1> -> vector<2x3xf32>
""",
    "contractions": """
%a = arith.constant dense<[[-128, 127, 3], [4, 5, -6]]> : vector<2x3xi8>
%acc = arith.constant dense<[[1, 2], [3, 4]]> : vector<2x2xi32>
%0 = vector.contract {MATMUL} %a, %a, %acc // => ( ( 32523, 107 ), ( 108, 81 ) )
  : vector<2x3xi8>, vector<2x3xi8> into vector<2x2xi32>
%wide = "arith.extsi"(%a) : (vector<2x3xi8>) -> vector<2x3xi32>
%1 = vector.contract {MATMUL, kind = #vector.kind<maxsi>} %wide, %wide, %acc // => ( ( 16384, 635 ), ( 635, 36 ) )
  : vector<2x3xi32>, vector<2x3xi32> into vector<2x2xi32>
%mask = vector.create_mask %c2, %c1, %c2 : vector<2x2x3xi1>
%2 = vector.mask %mask { // => ( ( 32514, 2 ), ( 126, 4 ) )
  vector.contract {MATMUL} %wide, %wide, %acc : vector<2x3xi32>, vector<2x3xi32> into vector<2x2xi32>
} : vector<2x2x3xi1> -> vector<2x2xi32>
%row = vector.extract %v[1] : vector<3xf32> from vector<2x3xf32>
%3 = vector.contract { // => 86
  indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>],
  iterator_types = ["reduction"]} %row, %row, %nine : vector<3xf32>, vector<3xf32> into f32
""",
}
MAPS = ", ".join(f"affine_map<(m, n, k) -> ({dims})>" for dims in ("m, k", "n, k", "m, n"))
MATMUL = f'iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [{MAPS}]'


def printing(program):
    """A @main that ends by printing each marked result."""
    text = "func.func @main() {" + PRELUDE + program.replace("MATMUL", MATMUL)
    main = ir.functions(parse(text + "return }"))[0]
    marked = [n for n, line in enumerate(text.split("\n"), 1) if "// =>" in line]
    values = [op.results[0] for op in ir.body(main).ops if ir.place(op).line in marked]
    for name, value in zip(re.findall(r"(?m)^%(\w+) = .*// =>", program), values, strict=True):
        type = value.type
        if ir.is_array(value):
            type, start = ir.vector_type(ir.shape(value), value), ", ".join(["%c0"] * ir.rank(value))
            text += f"%pad{name} = ub.poison : {ir.element(value)}\n"
            text += f"%all{name} = vector.transfer_read %{name}[{start}], %pad{name} : {value.type}, {type}\n"
            name = f"all{name}"
        text += f"vector.print %{name} : {type}\n"
    return text + "return }"


@pytest.mark.parametrize("name", PROGRAMS)
def test_results(name, capsys):
    Interpreter(parse(printing(PROGRAMS[name]))).call("main", [])
    assert capsys.readouterr().out.splitlines() == re.findall(r"// => (.*)", PROGRAMS[name])


PUNCTUATED = r"""func.func @main() {
  %x = arith.constant 0xFFC00000 : f32
  %y = arith.constant 1.0e-07 : f64
  vector.print punctuation <open>
  vector.print %x : f32 punctuation <comma>
  vector.print %y : f64 punctuation <no_punctuation>
  vector.print punctuation <close>
  vector.print str "a"
  vector.print str "b\n"
  vector.print
  return
}"""


def test_punctuation_and_strings(capsys):
    Interpreter(parse(PUNCTUATED)).call("main", [])
    assert capsys.readouterr().out == "( -nan, 1e-07 )ab\n\n"
