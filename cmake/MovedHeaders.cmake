# A header that a release installed keeps its path. One that has moved gets a
# forwarding header, which only the installation has.

# mil_forward(<old path> <new path>...)
function(mil_forward old)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE lines)
  string(JOIN "" text "// This header has moved.\n" ${lines})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/forwarding/${old} CONTENT "${text}")
endfunction()

# mil_forward_folder(<old folder> <new folder> <header>...)
function(mil_forward_folder old new)
  foreach(header ${ARGN})
    mil_forward(${old}/${header} ${new}/${header})
  endforeach()
endfunction()

mil_forward_folder(lib/jit passes/codegen/plan LoadWeights.h)
mil_forward(lib/jit/Machine.h lib/jit/CompileModule.h passes/codegen/target/Target.h)
mil_forward(lib/jit/Prepare.h passes/codegen/PrepareCpu.h)
mil_forward(lib/package/FlexibleShapes.h
            dialect/FlexibleShapes.h lib/package/Interface.h)
mil_forward_folder(lib/reference lib/execution Executable.h)
mil_forward_folder(passes/analysis passes/numerics Blame.h Deviation.h Drift.h
                   Masks.h Narrowing.h Probe.h Ranges.h Samples.h VerifyNumerics.h)
mil_forward_folder(passes/analysis/lint passes/lint
                   Checks.h Lint.h LintAne.h.inc Rules.h)
mil_forward_folder(passes/transforms passes/transforms/transposes
                   FoldTransposes.h FoldTransposes.h.inc)
mil_forward_folder(passes/transforms passes/transforms/products FoldIntoProducts.h.inc)
mil_forward(passes/transforms/views/DynamicAxes.h dialect/extents/ExtentAnalysis.h)
