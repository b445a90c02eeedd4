# What `cmake --install` gives. The components are Runtime (the tools and the
# library) and Development (the headers and the CMake package).

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(tools mil-opt mil-run mil-translate)
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/mil-mlir)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/mil-mlir)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(mil-mlir ${tools} PROPERTIES
  INSTALL_RPATH "${MIL_ORIGIN}/${bin_to_lib}" INSTALL_RPATH_USE_LINK_PATH ON)

target_compile_features(mil-mlir INTERFACE cxx_std_20)
install(TARGETS ${tools} COMPONENT Runtime)
install(TARGETS mil-mlir EXPORT mil-mlir
        LIBRARY COMPONENT Runtime
        INCLUDES DESTINATION ${headers})

foreach(root ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  install(DIRECTORY ${root}/dialect ${root}/lib ${root}/passes
          DESTINATION ${headers} COMPONENT Development
          FILES_MATCHING REGEX "\\.(h|h\\.inc|td)$"
          REGEX "/(CMakeFiles|lib/python)$" EXCLUDE)
endforeach()

include(MovedHeaders)
install(DIRECTORY ${PROJECT_BINARY_DIR}/forwarding/
        DESTINATION ${headers} COMPONENT Development)

configure_package_config_file(cmake/PackageConfig.cmake.in mil-mlir-config.cmake
                              INSTALL_DESTINATION ${package})
write_basic_package_version_file(mil-mlir-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(EXPORT mil-mlir FILE mil-mlir-targets.cmake NAMESPACE mil::
        DESTINATION ${package} COMPONENT Development)
install(FILES ${PROJECT_BINARY_DIR}/mil-mlir-config.cmake
              ${PROJECT_BINARY_DIR}/mil-mlir-config-version.cmake
        DESTINATION ${package} COMPONENT Development)
