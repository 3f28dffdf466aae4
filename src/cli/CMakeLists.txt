find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB io_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/../io/*.c")
add_library(samebits_io STATIC ${io_sources})
samebits_warnings(samebits_io)
target_include_directories(samebits_io SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
target_link_libraries(samebits_io PUBLIC samebits_static PkgConfig::JANSSON)

file(GLOB cli_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*.c")
add_executable(samebits_cli ${cli_sources})
samebits_warnings(samebits_cli)
target_link_libraries(samebits_cli PRIVATE samebits_io Threads::Threads)
set_target_properties(samebits_cli PROPERTIES
  OUTPUT_NAME samebits
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(SAMEBITS_INSTALL)
  install(TARGETS samebits_cli RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")
endif()
