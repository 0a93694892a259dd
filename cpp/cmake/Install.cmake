include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fishercore)
configure_package_config_file(cmake/fishercoreConfig.cmake.in fishercoreConfig.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(fishercoreConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS fishercore EXPORT fishercoreTargets)
install(DIRECTORY include/fishercore DESTINATION include)
install(EXPORT fishercoreTargets NAMESPACE fishercore:: DESTINATION ${package_dir})
install(FILES
  ${CMAKE_CURRENT_BINARY_DIR}/fishercoreConfig.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/fishercoreConfigVersion.cmake
  DESTINATION ${package_dir})
