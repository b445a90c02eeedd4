# A pass's options and documentation are in a .td beside its source.
file(GLOB_RECURSE definitions CONFIGURE_DEPENDS
     RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.td)
set(registration "")
set(includes "")
foreach(definition ${definitions})
  string(REGEX REPLACE "\\.td$" ".h.inc" header ${definition})
  get_filename_component(group ${definition} NAME_WE)
  mil_tablegen(${definition} ${header} -gen-pass-decls -name ${group})
  string(APPEND includes
         "#define GEN_PASS_DECL\n#define GEN_PASS_REGISTRATION\n"
         "#include \"passes/${header}\"\n")
  string(APPEND registration "  register${group}Passes();\n")
endforeach()
file(CONFIGURE OUTPUT AllPasses.h.inc CONTENT
     "${includes}\ninline void registerDefinedPasses() {\n${registration}}\n")

mil_component(mil-analysis analysis MLIR)
mil_component(mil-numerics numerics MLIR)
mil_component(mil-lint lint MLIR)
mil_component(mil-transforms transforms MLIR)
mil_component(mil-lowering lowering MLIR)
mil_component(mil-codegen codegen MLIR)

add_library(mil-passes OBJECT Passes.cpp)
mil_use_mlir(mil-passes)
set_property(GLOBAL APPEND PROPERTY MIL_COMPONENTS mil-passes)
