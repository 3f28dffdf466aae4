# The headers, the libraries, a CMake package, a pkg-config file, and the archive of `cpack`.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/samebits)

install(TARGETS samebits samebits_static samebits_plugin EXPORT samebits-targets)
install(FILES include/samebits.h include/samebits_op.h TYPE INCLUDE)
if(TARGET samebits_test)
  install(TARGETS samebits_test EXPORT samebits-targets)
  install(FILES include/samebits_test.h TYPE INCLUDE)
endif()
if(TARGET samebits_llm)
  install(TARGETS samebits_dist samebits_llm EXPORT samebits-targets)
  install(FILES include/samebits_dist.h include/samebits_llm.h TYPE INCLUDE)
endif()
if(TARGET samebits_blas)
  install(TARGETS samebits_blas EXPORT samebits-targets)
endif()
if(TARGET samebits_tapp)
  install(TARGETS samebits_tapp EXPORT samebits-targets)
  install(FILES include/samebits_tapp.h TYPE INCLUDE)
endif()
install(FILES LICENSE TYPE DOC)
install(EXPORT samebits-targets NAMESPACE samebits:: DESTINATION ${package_dir})
write_basic_package_version_file(samebits-config-version.cmake COMPATIBILITY AnyNewerVersion)

# Relative to the .pc file itself, so that the prefix can be chosen at install time, or moved.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/samebits.pc.in samebits.pc @ONLY)

install(FILES cmake/samebits-config.cmake ${PROJECT_BINARY_DIR}/samebits-config-version.cmake
        DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/samebits.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  string(TOLOWER "samebits-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}"
         CPACK_PACKAGE_FILE_NAME)
  include(CPack)
endif()
