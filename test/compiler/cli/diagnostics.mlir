// RUN: gemmc opt %s -split-input-file -verify-diagnostics | filecheck %s
// RUN: not gemmc opt %s --split-input-file 2>&1 >/dev/null | filecheck %s --check-prefix=PLAIN

// PLAIN: diagnostics.mlir:7:3: error: func.return has operands (), but needs (i32)
func.func @next_line() -> i32 {
  // expected-error @+1 {{needs (i32)}}
  return
}

// -----

// A refused part does not stop those after it.
// CHECK: // -----
// CHECK-NEXT: module {
// CHECK-NEXT: func.func @good
func.func @good() {
  return
}

// -----

// PLAIN: diagnostics.mlir:24:3: error:
func.func @same_line() -> i64 {
  return // expected-error {{needs (i64)}}
}

// -----

func.func @above() -> f32 {
  return
  // expected-error-re @above {{has operands (), but needs ({{f[0-9]{2}}})}}
}
