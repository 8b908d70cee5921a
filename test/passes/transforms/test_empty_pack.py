"""A pack of an empty source has no tiles, but the loop over them must still verify."""

import numpy as np
from random_gpu_schedules import schedule

import gemmc

PACK = """func.func @f(%x: tensor<0x6xf32>, %n: index) -> tensor<?x3x4x2xf32> {
  %pad = arith.constant 7.0 : f32
  %room = tensor.empty(%n) : tensor<?x3x4x2xf32>
  %r = linalg.pack %x padding_value(%pad : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 2] into %room
    : tensor<0x6xf32> -> tensor<?x3x4x2xf32>
  return %r : tensor<?x3x4x2xf32>
}"""


def test_its_tiles_verify_and_run(cli):
    steps = (
        '%op = structured.match ops{["linalg.pack"]} in %root',
        "%t, %i = structured.tile_using_for %op tile_sizes [1]",
    )
    status, tiled, err = cli("opt", "--transform-interpreter", stdin=PACK + schedule(*steps))
    assert status == 0, err
    assert gemmc.compile(tiled, "interp")["f"](np.zeros((0, 6), np.float32), 0).shape == (0, 3, 4, 2)
