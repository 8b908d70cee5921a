// A program as for mlir-runner: it multiplies, prints the product, and reports its speed on standard error.
//   gemmc run examples/runner.mlir
func.func private @printMemrefF32(tensor<*xf32>)
func.func private @rtclock() -> f64
func.func private @printFlops(f64)

func.func @main() {
  %a = arith.constant dense<[[1.0, 0.0, 2.0], [0.5, -1.0, 4.0]]> : tensor<2x3xf32>
  %b = arith.constant dense<[[3.0, 1.0], [2.0, 1.0], [1.0, 0.25]]> : tensor<3x2xf32>
  %c = arith.constant dense<0.0> : tensor<2x2xf32>

  %start = call @rtclock() : () -> f64
  %r = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  %end = call @rtclock() : () -> f64

  %unranked = tensor.cast %r : tensor<2x2xf32> to tensor<*xf32>
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()

  %operations = arith.constant 24.0 : f64
  %seconds = arith.subf %end, %start : f64
  %flops = arith.divf %operations, %seconds : f64
  call @printFlops(%flops) : (f64) -> ()
  return
}
