"""`gemmc trace`."""

from collections.abc import Callable
from pathlib import Path

import pytest
from command import EXAMPLES, Cli, Finished

MODULE = """
func.func @bytes(%x: tensor<?x?xi8>) -> tensor<?x?xi8> { return %x : tensor<?x?xi8> }
func.func @floats(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }
func.func @swap(%i: i32, %x: f64) -> (f64, i32) { return %x, %i : f64, i32 }
func.func @divide(%i: i32) -> i32 {
  %r = arith.divsi %i, %i : i32
  return %r : i32
}
func.func @nothing() { return }
"""
LOAD = "type: module_load\nmodule: {name: m, type: bytecode, path: m.mlir}\n---\n"
Replay = Callable[[str], Finished]


@pytest.fixture
def replay(cli: Cli, tmp_path: Path) -> Replay:
    def run(events: str) -> Finished:
        (tmp_path / "m.mlir").write_text(MODULE)
        (tmp_path / "t.yaml").write_text(LOAD + events)
        return cli("trace", tmp_path / "t.yaml", "--backend=interp")

    return run


def call(function: str, *arguments: str) -> str:
    """Its first argument is on line 7 of the trace."""
    return f"type: call\nfunction: {function}\nargs:\n" + "".join(f"- {argument}\n" for argument in arguments)


def buffer(shape: str, element: str, *rest: str) -> str:
    return "\n  ".join(["type: hal.buffer_view", f"shape: {shape}", f"element_type: {element}", *rest])


RANDOM = "contents_generator: !tag:iree:fully_specified_pseudorandom"
IDENTITY = "contents_generator: !tag:iree:identity_matrix"


@pytest.mark.parametrize("backend", ["interp", "c"])
def test_the_example(cli: Cli, backend: str) -> None:
    assert cli("trace", EXAMPLES / "trace.yaml", f"--backend={backend}").out.splitlines() == [
        "--- CALL[module.quantized] ---",
        "2x4xi32=[60 -41 -113 0][-117 -76 -37 0]",
        "--- CALL[module.square_plus] ---",
        "2x2xf32=[1.5 8002.5][0.5 1.6E+07]",
    ]


@pytest.mark.parametrize(
    ("event", "printed"),
    [
        (call("m.bytes", buffer("[1, 2]", "i8")), "1x2xi8=[0 0]"),
        (call("m.bytes", buffer("3x2", "si8", IDENTITY)), "3x2xi8=[1 0][0 1][0 0]"),
        (call("m.bytes", buffer("4x2", "i8", IDENTITY)), "4x2xi8=[1 0][0 1][0 0][0 0]"),
        (call("m.bytes", buffer("2x2", "i8", "contents: '[1 2][3 4]'")), "2x2xi8=[1 2][3 4]"),
        (call("m.bytes", buffer("1x2", "ui8", "contents: 255 1")), "1x2xi8=[-1 1]"),
        (call("m.bytes", buffer("1x1", "i8", f"{RANDOM} 1")), "1x1xi8=[60]"),  # 48271 >> 8 is 188.
        (call("m.bytes", buffer("1x1", "ui8", f"{RANDOM} 1")), "1x1xi8=[-68]"),
        (call("m.floats", buffer("1", "f32", f"{RANDOM} 1")), "1xf32=60"),
        (call("m.floats", buffer("0", "f32", f"{RANDOM} 1")), "0xf32="),
        (call("m.floats", buffer("4", "f32", "contents: 1e-5 1234567 -inf nan")), "4xf32=1E-05 1.23457E+06 -INF NAN"),
        (call("m.floats", buffer("[2]", "553648160", "contents: !!binary AACAPwAAIMA=")), "2xf32=1 -2.5"),
        (call("m.floats", "!hal.buffer_view 2xf32=7"), "2xf32=7 7"),
        (call("m.swap", "{type: value, i32: -7}", "{type: value, f64: 0.1}"), "f64=0.1\ni32=-7"),
        (call("m.nothing") + "---\n", ""),
    ],
)
def test_arguments_and_results(replay: Replay, event: str, printed: str) -> None:
    status, out, _ = replay(event)
    assert (status, out.splitlines()[1:]) == (0, printed.splitlines())


@pytest.mark.parametrize(
    ("events", "place", "cause"),
    [
        ("type: [call", "4:12", "this is not YAML"),
        ("type: \0", "4:7", "this is not YAML"),
        ("- call", "4:1", "an event must be a mapping"),
        ("type: jump", "4:7", "unknown type 'jump'"),
        ("type: call", "4:1", "needs the key 'function'"),
        ("type: call\ntype: call", "5:1", "the key 'type' twice"),
        ("type: call\nfunction: m.nothing\nargs: 3", "6:7", "'args' must be a list"),
        (LOAD.replace("m.mlir", "gone.mlir"), "5:41", "cannot read"),
        (LOAD.replace("m.mlir", "m.vmfb"), "5:41", "name the .mlir file"),
        ("type: context_load\n---\n" + call("m.nothing"), "7:11", "those loaded are: none"),
        (call("m.other"), "5:11", "there is no function @other"),
        (call("m.floats"), "5:11", "takes 1 argument(s), but got 0"),
        (call("m.floats", buffer("2", "f64")), "5:11", "must be ?xf32, not 2xf64"),
        (call("m.floats", "type: vm.list"), "7:9", "unknown type 'vm.list'"),
        (call("m.floats", "type: value"), "7:3", "a value needs one key"),
        (call("m.divide", "{type: value, i32: 1.5}"), "7:22", "not a whole number"),
        (call("m.floats", buffer("[2, -1]", "f32")), "8:14", "'-1' is not a size"),
        (call("m.floats", buffer("99999x99999", "f32")), "7:3", "too large"),
        (call("m.floats", buffer("2", "f33")), "9:17", "cannot compute with f33"),
        (call("m.floats", buffer("2", "f32", "content: 1 2")), "10:3", "unknown key 'content'"),
        (call("m.floats", buffer("2", "f32", "contents: 1 2 3")), "10:13", "it has 3 numbers"),
        (call("m.floats", buffer("2", "f32", "contents: [1, 2]")), "10:13", "must be a single word or string"),
        (call("m.floats", buffer("2", "f32", "contents: !!binary AACAPw==")), "10:13", "have 4 bytes"),
        (call("m.floats", buffer("2", "f32", "contents: !!binary é")), "10:13", "not base64"),
        (call("m.bytes", buffer("1x1", "ui8", "contents: 256")), "10:13", "ui8 holds 0 to 255"),
        (call("m.floats", buffer("2", "f32", IDENTITY)), "10:23", "rank 2, not 1"),
        (call("m.floats", buffer("2", "f32", RANDOM)), "10:23", "the seed must be"),
        (call("m.floats", buffer("2", "f32", "contents_generator: ones")), "10:23", "unknown generator"),
        (call("m.floats", buffer("2", "f32", "contents: 1", f"{RANDOM} 1")), "11:23", "not both"),
    ],
)
def test_a_bad_trace_is_refused(replay: Replay, events: str, place: str, cause: str) -> None:
    status, _, err = replay(events)
    assert status == 1 and f"t.yaml:{place}: error: " in err and cause in err and err.endswith("^\n")


def test_a_failed_call_names_the_op_and_the_event(replay: Replay) -> None:
    status, _, err = replay(call("m.divide", "{type: value, i32: 0}"))
    assert status == 1 and "m.mlir:6:" in err and "t.yaml:5:11: note: it is called here" in err


def test_an_empty_trace_is_refused(cli: Cli) -> None:
    status, _, err = cli("trace", "-", stdin="# nothing\n---\n")
    assert status == 1 and err.startswith("<stdin>:1:1: error: the trace is empty")
