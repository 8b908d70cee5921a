"""PyTorch's tensors on the CPU as arguments. They need the extra `torch`."""

import pytest

import gemmc

torch = pytest.importorskip("torch")

COPY = """func.func @f(%from: memref<3x3xf32>, %to: memref<3x3xf32>) {
  memref.copy %from, %to : memref<3x3xf32> to memref<3x3xf32>
  return
}"""
WRITERS = {
    "matmul": lambda x, out, backend: gemmc.matmul(x, x, out=out, backend=backend),
    "matmul of arrays": lambda x, out, backend: gemmc.matmul(x.numpy(), x.numpy(), out=(out,), backend=backend),
    "gemm": lambda x, out, backend: gemmc.gemm(x, x, out=out, backend=backend),
    "kernel": lambda x, out, backend: gemmc.kernel("y[i, j] = x[j, i]", backend)(x=x, out=out),
    "memref": lambda x, out, backend: gemmc.compile(COPY, backend)["f"](x, out),
}


@pytest.mark.parametrize("backend", ["c", "interp"])
@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_autograd_sees_a_write_and_no_other_use(write, backend):
    weights, x, out = torch.ones(3, 3, requires_grad=True), torch.eye(3), torch.zeros(3, 3)
    for _ in range(2):  # The second call finds its kernel ready.
        uses_x, uses_out = (weights * x).sum(), (weights * out).sum()
        write(x, out, backend)
        assert torch.equal(out, x)
        uses_x.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            uses_out.backward()


def test_a_tensor_that_has_no_version_can_be_written():
    with torch.inference_mode():
        x, out = torch.eye(3), torch.zeros(3, 3)
        assert torch.equal(gemmc.matmul(x, x, out=out), x)
