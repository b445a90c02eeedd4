mil_component(mil-tool-support common MLIR)
target_compile_definitions(mil-tool-support PRIVATE MIL_VERSION="${PROJECT_VERSION}")

foreach(tool mil-opt mil-run mil-translate)
  file(GLOB sources CONFIGURE_DEPENDS ${tool}/*.cpp)
  if(sources)
    add_executable(${tool} ${sources})
    mil_use_mlir(${tool})
    target_link_libraries(${tool} PRIVATE mil-mlir
                          $<TARGET_NAME_IF_EXISTS:mil-tool-support>)
  endif()
endforeach()
