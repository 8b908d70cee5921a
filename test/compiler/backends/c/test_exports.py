"""C programs call the functions that `gemmc emit` writes."""

import re
import shutil
import signal
import subprocess

import pytest
from command import EXAMPLES

COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]
MATMUL = (EXAMPLES / "matmul.mlir").read_text()


@pytest.fixture(params=COMPILERS)
def program(request, cli, tmp_path):
    def run(text, body):
        assert cli("emit", "-", "--cpu=generic", "--threads=2", "-o", tmp_path / "k.c", stdin=text).status == 0
        includes = '#include <stdio.h>\n#include <stdlib.h>\n#include "k.h"\n'
        (tmp_path / "main.c").write_text(f"{includes}int main(void) {{ {body} }}")
        command = [request.param, "-O1", "-Wall", "-Werror", "-pthread", "main.c", "k.c", "-lm"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return subprocess.run(tmp_path / "a.out", capture_output=True, text=True, timeout=60)

    return run


def test_the_example_builds_as_its_comment_says(tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples") / "ahead_of_time"
    commands = re.findall(r"^ {5}(\S.*)", (folder / "main.c").read_text().partition("*/")[0], re.MULTILINE)
    assert subprocess.check_output(" && ".join(commands), shell=True, cwd=folder, text=True) == "41 95\n95 221\n"


def test_each_kind_of_argument_and_result(program):
    text = """
    func.func @mixed(%t: tensor<3xi32>, %m: memref<3xi32>, %s: i32) -> (tensor<3xi32>, i32, tensor<3xi32>) {
      %sum = linalg.add ins(%t, %t : tensor<3xi32>, tensor<3xi32>) outs(%t : tensor<3xi32>) -> tensor<3xi32>
      linalg.fill ins(%s : i32) outs(%m : memref<3xi32>)
      %square = arith.muli %s, %s : i32
      return %sum, %square, %t : tensor<3xi32>, i32, tensor<3xi32>
    }
    func.func @half(%x: f64) -> f64 {
      %two = arith.constant 2.0 : f64
      %y = arith.divf %x, %two : f64
      return %y : f64
    }"""
    body = """
    int32_t t[] = {1, 2, 3}, m[3], sum[3], square, same[3];
    if (mixed(t, m, 7, sum, &square, same)) return 1;
    printf("%d %d %d %d %d, ", t[2], m[2], sum[2], square, same[2]);
    gemmc_memref1 first = {0, t, 0, {3}, {1}}, second = {0, m, 0, {3}, {1}};
    gemmc_results_of_mixed all;
    _mlir_ciface_mixed(&all, &first, &second, 5);
    printf("%d %d %d %g", m[0], ((int32_t *)all.result0.aligned)[1], all.result1, _mlir_ciface_half(3));
    free(all.result0.allocated), free(all.result2.allocated);
    """
    assert program(text, body).stdout == "3 7 6 49 3, 5 4 25 1.5"


def test_names_that_c_cannot_take_are_changed(program):
    names = ["main", "free", "a.b", "a_b", "*/ 1"]
    text = "\n".join(
        f'func.func @"{name}"() -> i32 {{\n%n = arith.constant {at} : i32\nreturn %n : i32\n}}'
        for at, name in enumerate(names)
    )
    calls = "".join(f'{name}(&n), printf("%d", n);' for name in ("run_main", "run_free", "a_b", "a_b_", "run____1"))
    assert program(text, f"int32_t n; {calls}").stdout == "01234"


def test_a_failed_check_is_returned_or_stops_the_program(program):
    text = f"""{MATMUL}
    func.func @quotient(%a: i32, %b: i32) -> i32 {{
      %q = arith.divsi %a, %b : i32
      return %q : i32
    }}"""
    body = """
    int32_t q;
    if (!quotient(1, 0, &q)) return 1;
    gemmc_memref2 a = {0, (float[6]){0}, 0, {2, 3}, {3, 1}}, c;
    _mlir_ciface_matmul(&c, &a, &a);
    """
    finished = program(text, body)
    assert finished.returncode == -signal.SIGABRT
    assert "mismatched shapes" in finished.stderr


def test_a_long_constant_comes_from_the_file_beside_the_code(program):
    digits = b"".join(number.to_bytes(4, "little") for number in range(3000)).hex()
    text = f"""func.func @doubled(%t: tensor<3000xi32>) -> tensor<3000xi32> {{
      %c = arith.constant dense<"0x{digits}"> : tensor<3000xi32>
      %d = linalg.add ins(%c, %c : tensor<3000xi32>, tensor<3000xi32>) outs(%c : tensor<3000xi32>) -> tensor<3000xi32>
      %r = linalg.add ins(%d, %t : tensor<3000xi32>, tensor<3000xi32>) outs(%t : tensor<3000xi32>) -> tensor<3000xi32>
      return %r : tensor<3000xi32>
    }}"""
    body = 'static int32_t t[3000] = {[2999] = 1}, r[3000]; doubled(t, r); printf("%d %d", r[7], r[2999]);'
    assert program(text, body).stdout == "14 5999"
