"""PyTorch's tensors on the CPU as arguments, and `torch.compile`. They need the extra `torch`."""

import pytest

import gemmc
from gemmc.dialects import parse, to_text
from gemmc.passes.schedule.gpu import print_gpu_schedule

torch = pytest.importorskip("torch")
nn = torch.nn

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


@pytest.mark.parametrize("type", [torch.float32, torch.bfloat16, torch.int8, torch.uint8])
def test_tensors_in_give_tensors_out(type):
    x = torch.arange(6).reshape(2, 3).to(type)
    product = gemmc.kernel("y[i, j] = sum[k](a[i, k] * a[j, k])")
    for _ in range(2):
        for got in (gemmc.matmul(x, x.T), product(a=x), gemmc.matmul(x, x.T, backend="interp")):
            torch.testing.assert_close(got, x @ x.T)
    if type.is_floating_point:
        torch.testing.assert_close(gemmc.gemm(x, x, b_transpose=True), x @ x.T)


def agrees(model, *calls, **options):
    """The compiled model, and the ATen ops that still run in its last call."""
    torch.compiler.reset()
    compiled = torch.compile(model, backend="gemmc", **options)
    with torch.no_grad():
        for inputs in calls:
            torch.testing.assert_close(compiled(*inputs), model(*inputs), atol=1e-4, rtol=1e-4)
        with torch.profiler.profile() as profile:
            compiled(*calls[-1])
    return compiled, {event.name.removeprefix("aten::") for event in profile.events()}


def test_weights_are_bound_and_follow_their_changes(monkeypatch):
    from gemmc.compiler.front import torch_parts

    bound, compile_bound = [], torch_parts.compile_bound
    monkeypatch.setattr(
        torch_parts, "compile_bound", lambda *given: bound.append(len(given[2])) or compile_bound(*given)
    )
    model, x = nn.Sequential(nn.Linear(9, 21), nn.GELU(), nn.Conv1d(5, 4, 3)).eval(), torch.randn(2, 5, 9)
    compiled, ops = agrees(model, [x], fullgraph=True)
    assert bound == [4] and not ops & {"addmm", "mm", "convolution"}
    weight = model[0].weight
    with torch.no_grad():
        for change in (lambda: weight[3, 4].add_(1), lambda: weight.data.mul_(2), lambda: weight.set_(weight + 1)):
            change()
            torch.testing.assert_close(compiled(x), model(x), atol=1e-4, rtol=1e-4)


def test_a_transformer_layer_with_a_dynamic_batch_and_length():
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True).eval()
    calls = [
        (torch.randn(batch, length, 16), torch.arange(length).expand(batch, -1) > 3)
        for batch, length in [(3, 7), (5, 19)]
    ]
    _, ops = agrees(lambda x, padding: layer(x, src_key_padding_mask=padding), *calls, dynamic=True)
    assert not ops & {"addmm", "mm", "bmm", "_transformer_encoder_layer_fwd"}


def test_other_ops_stay_in_pytorch(capfd):
    linear = nn.Linear(9, 21)
    _, ops = agrees(lambda x: torch.sort(linear(x))[0].softmax(-1), [torch.randn(5, 9)])
    assert "sort" in ops and not ops & {"addmm", "mm", "_softmax"}
    agrees(lambda x: (x / 255, x.max(), (x >> 4).float()), [torch.arange(0, 256, 5, dtype=torch.uint8)])
    assert "loc(" not in capfd.readouterr().err


def test_a_call_that_needs_gradients_runs_in_pytorch():
    linear = nn.Linear(3, 2)
    with pytest.warns(UserWarning, match="inference only"):
        torch.compile(linear, backend="gemmc")(torch.ones(4, 3)).sum().backward()
    assert torch.equal(linear.weight.grad, torch.full((2, 3), 4.0))


def test_a_block_on_a_gpu_is_one_part_whose_products_take_halves(monkeypatch):
    """The CPU stands for the card, and the simulator runs the kernels."""
    from gemmc.compiler.front import torch_backend, torch_parts

    sources = []
    monkeypatch.setattr(torch_backend, "_is_gpu", lambda device: True)
    monkeypatch.setattr(torch_parts, "compile", lambda text, _: sources.append(text) or gemmc.compile(text, "cuda-sim"))
    model = nn.Sequential(nn.Linear(320, 320), nn.LayerNorm(320), nn.GELU(), nn.Linear(320, 72)).half()
    x = torch.randn(2, 35, 320).half()
    torch.compiler.reset()
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(model, backend="gemmc")(x), model(x), atol=5e-3, rtol=5e-3)
    (source,) = sources
    print_gpu_schedule(module := parse(source), "sm_90a")
    assert [to_text(module).count(step) for step in ("fit-wgmma", "fit-fma", "tile-group")] == [2, 0, 1]
