"""Random schedules for a product on a GPU. Each rung of the ladder is taken or left out, with random numbers."""

import re

ROOT = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.consumed}) {
    STEPS
    transform.yield
  }
}"""


def schedule(*steps):
    """A step is `results = op`, less `transform.` and the types. `gemmc-name %handle {options}` is a pass."""
    lines = []
    for step in steps:
        results, _, op = step.partition(" = ") if step.startswith("%") else ("", "", step)
        op = re.sub(r"^(gemmc-\S+) (%\w+) ?(.*)", _as_pass, op)
        types = (", ".join(["!transform.any_op"] * side.count("%")) for side in (op, results))
        lines.append(f"{results}{' = ' * bool(results)}transform.{op} : ({next(types)}) -> ({next(types)})")
    return ROOT.replace("STEPS", "\n    ".join(lines))


def _as_pass(found):
    name, handle, options = found.groups()
    return f'apply_registered_pass "{name}" {"with options = " * bool(options)}{options} to {handle}'


def random_steps(rng, element):
    """For the linalg.contract of a layer. They need not be valid together."""
    steps, names = [], (f"%h{number}" for number in range(99))

    def add(text, count=1):
        results = [next(names) for _ in range(count)]
        steps.append(f"{', '.join(results)} = {text}" if count else text)
        return results[0] if count == 1 else results

    def maybe(chance=0.5):
        return rng.random() < chance

    kinds = {"f32": ["fma"], "f64": ["fma", "mma"]}.get(element, ["fma", "mma", "mma", "wgmma", "wgmma"])
    kind = rng.choice([*kinds, "threads", "warps", None])
    is_own = kind in kinds or maybe(0.3)
    root = add("gemmc-place-on-gpu %root") if is_own or maybe() else "%root"
    op = add(f'structured.match ops{{["linalg.contract"]}} in {root}')
    tile = [rng.choice([64, 128] if kind == "wgmma" else [32, 64] if is_own else [7, 16, 40, 64]) for _ in "mn"]
    cut = [side - rng.choice([0, 0, 0, 8]) * is_own for side in tile]
    axes = rng.choice([("y", "x"), ("x", "y"), ("linear_dim_1", "linear_dim_0")])
    mapping = ", ".join(f"#gpu.block<{axis}>" for axis in axes)
    op, blocks = add(f"structured.tile_using_forall {op} tile_sizes {cut} (mapping = [{mapping}])", 2)
    if root != "%root" and maybe():
        op = add(f"gemmc-fuse-chain {op}")
    loop, threads, by_tma = None, rng.choice([32, 64, 128]), False
    if is_own or maybe(0.7):
        depth = rng.choice([16, 32, 64] if is_own else [5, 8, 32])
        op, loop = add(f"structured.tile_using_for {op} tile_sizes [0, 0, {depth}]", 2)
    if is_own and maybe(0.9):
        form = "swizzle = true" if kind in ("mma", "wgmma") and maybe(0.8) else f"padding = {rng.choice([0, 16])}"
        op = add(f"gemmc-promote-tile {op} {{tile = {tile}, {form}}}")
        copies = add(f"structured.match attributes {{gemmc.copy}} in {loop}")
        if by_tma := maybe(0.7 if kind == "wgmma" else 0.2):
            add(f"nvgpu.rewrite_copy_as_tma {copies}", 0)
        elif maybe(0.7):
            add(f"gemmc-copy-async {copies} {{threads = {threads}}}")
        else:
            loop = None
    elif loop and root != "%root" and maybe(0.7):
        space = "memory_space = #gpu.address_space<workgroup>"
        op = add(f"structured.promote {op} {{operands_to_promote = {rng.choice([[0], [0, 1]])}, {space}}}")
        loop = None
    else:
        loop = None
    units = rng.choice([[1, 1], [2, 2], [1, 2], [2, 1]])
    if kind == "fma":
        add(f"gemmc-fit-fma {op} {{tile = {tile}, threads = {[8 * count for count in units]}}}")
    elif kind == "mma":
        add(f"gemmc-fit-mma {op} {{tile = {tile}, warps = {units}}}")
    elif kind == "wgmma":
        stores = rng.choice(["", ", buffers = [2, 32]"])
        add(f"gemmc-fit-wgmma {op} {{tile = {tile}, warpgroups = {rng.choice([1, tile[1] // 64])}{stores}}}")
    elif kind:
        unit, counts = ("warp", units) if kind == "warps" else ("thread", [rng.choice([1, 4, 8]), rng.choice([3, 8])])
        mapping = f"#gpu.{unit}<linear_dim_1>, #gpu.{unit}<linear_dim_0>"
        add(f"structured.tile_using_forall {op} num_threads {counts} (mapping = [{mapping}])", 2)
    if is_ring := bool(loop and maybe(0.7)):
        add(f"nvgpu.pipeline_shared_memory_copies failures(propagate) {loop} {{depth = {rng.randint(2, 4)}}}")
    if root != "%root":
        if by_tma and is_ring and maybe(0.3):
            blocks = add(f"gemmc-cluster {blocks} {{axis = {rng.randint(0, 1)}}}")
        if maybe(0.3):
            blocks = add(f"gemmc-order-tiles {blocks} {{band = {rng.randint(1, 3)}}}")
        if maybe(0.3):
            blocks = add(f"gemmc-resident {blocks}")
        if maybe():
            launch = add(f"gpu.map_forall_to_blocks {blocks} generate_gpu_launch")
            if by_tma and is_ring and maybe():
                add(f"gemmc-specialize-warps {launch} {{teams = {rng.randint(1, 2)}}}")
            elif kind and maybe():
                add(f"gpu.map_nested_forall_to_threads {launch} block_dims = [256, 1, 1]")
    return steps
