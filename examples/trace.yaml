# gemmc trace examples/trace.yaml
type: context_load
---
type: module_load
module: {name: module, type: bytecode, path: trace.mlir}
---
type: call
function: module.quantized
args:
- type: hal.buffer_view
  shape: 2x3
  element_type: i8
  contents_generator: !tag:iree:fully_specified_pseudorandom 1
- type: hal.buffer_view
  shape: [3, 4]
  element_type: i8
  contents_generator: !tag:iree:identity_matrix
- type: hal.buffer_view
  shape: [2, 4]
  element_type: i32
---
type: call
function: module.square_plus
args:
- type: hal.buffer_view
  shape: 2x2
  element_type: f32
  contents: 1 2 0 4000
- type: value
  f32: 0.5
