# mil_protobuf(<component> <proto>...)
# Compiles message definitions into a component. The generated headers are
# included by the path of their .proto, as lib/package/Program.pb.h.
function(mil_protobuf component)
  foreach(name ${ARGN})
    set(proto ${CMAKE_CURRENT_SOURCE_DIR}/${name})
    string(REGEX REPLACE "\\.proto$" ".pb" stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}
              --cpp_out ${PROJECT_BINARY_DIR} ${proto}
      DEPENDS ${proto})
    target_sources(${component} PRIVATE ${stem}.cc ${stem}.h)
    set_source_files_properties(${stem}.cc PROPERTIES
      SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -w)
  endforeach()
endfunction()
