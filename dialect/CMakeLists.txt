mil_tablegen(Base.td Dialect.h.inc -gen-dialect-decls -dialect=mil)
mil_tablegen(Base.td Dialect.cpp.inc -gen-dialect-defs -dialect=mil)
mil_tablegen(Base.td Interfaces.h.inc -gen-op-interface-decls)
mil_tablegen(Base.td Interfaces.cpp.inc -gen-op-interface-defs)
mil_tablegen(Types.td Types.h.inc -gen-typedef-decls -typedefs-dialect=mil)
mil_tablegen(Types.td Types.cpp.inc -gen-typedef-defs -typedefs-dialect=mil)
mil_tablegen(Attributes.td Attributes.h.inc -gen-attrdef-decls -attrdefs-dialect=mil)
mil_tablegen(Attributes.td Attributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=mil)

file(GLOB families CONFIGURE_DEPENDS ops/*.td)
foreach(family ${families})
  get_filename_component(family ${family} NAME_WE)
  mil_tablegen(ops/${family}.td ops/${family}.h.inc -gen-op-decls)
  mil_tablegen(ops/${family}.td ops/${family}.cpp.inc -gen-op-defs)
endforeach()

mil_component(mil-dialect . MLIR)
target_precompile_headers(mil-dialect PRIVATE
  <absl/status/statusor.h>
  <fmt/format.h>
  <fmt/ranges.h>
  <llvm/ADT/TypeSwitch.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>
  <dialect/Ops.h>)
