// RUN: gemmc opt %s --allow-unregistered-dialect --transform-interpreter | filecheck %s

// Steps know an unregistered op by the name that it is written with.
// CHECK: "my.op"() {found}
// CHECK: "my.other"() :
// CHECK: }) {around}
"my.scope"() ({
  "my.op"() : () -> ()
  "my.other"() : () -> ()
}) : () -> ()

transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["my.op"]} in %root : (!transform.any_op) -> !transform.op<"my.op">
  transform.annotate %op "found" : !transform.op<"my.op">
  %scope = transform.get_parent_op %op {op_name = "my.scope"} : (!transform.op<"my.op">) -> !transform.any_op
  transform.annotate %scope "around" : !transform.any_op
}
