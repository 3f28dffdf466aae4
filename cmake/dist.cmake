# libsamebits_dist: meshes, sharded tensors and checkpoints, over libsamebits's public functions.
# It loads MPI at run time, so building it needs none.

find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)

file(GLOB io_sources CONFIGURE_DEPENDS src/io/*.c)
samebits_object_library(samebits_io ${io_sources})
target_link_libraries(samebits_io PRIVATE PkgConfig::JANSSON)

file(GLOB_RECURSE dist_sources CONFIGURE_DEPENDS src/dist/*.c)
samebits_object_library(samebits_dist_objects ${dist_sources})
target_link_libraries(samebits_dist_objects PRIVATE PkgConfig::JANSSON)
set_property(SOURCE src/dist/mpi.c PROPERTY COMPILE_DEFINITIONS SB_WITH_MPI=$<BOOL:${SAMEBITS_MPI}>)

# A library above libsamebits, with a copy of src/io of its own.
function(samebits_upper_library name)
  add_library(${name} SHARED $<TARGET_OBJECTS:${name}_objects> $<TARGET_OBJECTS:samebits_io>)
  add_library(samebits::${name} ALIAS ${name})
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE C
                                           INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
endfunction()

samebits_upper_library(samebits_dist)
target_link_libraries(samebits_dist PUBLIC samebits PRIVATE PkgConfig::JANSSON Threads::Threads
                                                            ${CMAKE_DL_LIBS})
if(NOT APPLE)  # MPI calls back into it as it is finalized
  target_link_options(samebits_dist PRIVATE LINKER:-z,nodelete)
endif()
