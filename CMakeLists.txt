cmake_minimum_required(VERSION 3.21)

file(STRINGS include/samebits.h version REGEX "define SB_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(samebits VERSION ${version} LANGUAGES C
        DESCRIPTION "Tensor operators that give the same bits everywhere")

set(SAMEBITS_OPS "" CACHE STRING "The operators to build; empty for all of them")
option(SAMEBITS_CLI "Build the samebits command" ${PROJECT_IS_TOP_LEVEL})
option(SAMEBITS_LLM "Build libsamebits_llm and libsamebits_dist even without the command" OFF)
option(SAMEBITS_STANDARDS "Build libsamebits_blas and libsamebits_tapp" ${PROJECT_IS_TOP_LEVEL})
option(SAMEBITS_PYTHON "Build the Python package, and the command" OFF)
option(SAMEBITS_GPU "Build the GPU kernels, for OpenCL; that takes no other tools" ON)
option(SAMEBITS_CUDA "Build them for CUDA too, with nvcc" OFF)
set(SAMEBITS_CUDA_CAPABILITY "" CACHE STRING "Build them only for this compute capability, such as 90")
option(SAMEBITS_MPI "Let libsamebits_dist load Open MPI; building needs none" ON)
option(SAMEBITS_TESTS "Build the tests" OFF)
option(SAMEBITS_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(SAMEBITS_WERROR "Treat warnings as errors" OFF)
option(SAMEBITS_FUZZ "For tests: link the fuzz targets to libFuzzer" OFF)
option(SAMEBITS_SIMULATE_CUDA "For tests: build CUDA for the simulated driver alone, without nvcc" OFF)
option(SAMEBITS_EMULATE_AVX512 "For tests: run the AVX-512 kernels on AVX2, through SIMDe" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/operators.cmake)
include(cmake/kernels.cmake)
include(cmake/gpu.cmake)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# xxHash is used as a header alone. A copy of it keeps the build machine's other headers out of a
# cross build.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
configure_file(${XXHASH_INCLUDE_DIR}/xxhash.h xxhash/xxhash.h COPYONLY)

# These come after any flags of the parent project, which therefore cannot change the bits.
function(samebits_warnings target)
  set_target_properties(${target} PROPERTIES C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
  target_include_directories(${target} PRIVATE ${samebits_SOURCE_DIR}/src
                                               ${samebits_SOURCE_DIR}/tools
                                               ${samebits_SOURCE_DIR}/include)
  target_include_directories(${target} SYSTEM PRIVATE ${samebits_BINARY_DIR}/xxhash)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE _DARWIN_C_SOURCE
    $<$<BOOL:${SAMEBITS_GPU}>:SB_WITH_GPU>)
  target_compile_options(${target} PRIVATE
    -fno-fast-math -ffp-contract=off -fno-math-errno -fno-strict-aliasing
    -Wall -Wextra -Wshadow -Wvla $<$<BOOL:${SAMEBITS_WERROR}>:-Werror>)
endfunction()

function(samebits_object_library target)
  add_library(${target} OBJECT ${ARGN})
  samebits_warnings(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
                                             C_VISIBILITY_PRESET hidden)
  target_compile_definitions(${target} PRIVATE
    $<$<BOOL:${SAMEBITS_EMULATE_AVX512}>:SB_EMULATE_AVX512>)
endfunction()

samebits_choose_operators(folders)
list(TRANSFORM folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.c" OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS src/base/*.c src/core/*.c src/runtime/*.c src/runtime/trace/*.c
     ${patterns})
set(kernels ${sources})
list(FILTER kernels INCLUDE REGEX "kernel\\.c$")
list(FILTER sources EXCLUDE REGEX "kernel\\.c$")

set(programs "")
if(SAMEBITS_GPU)
  list(APPEND patterns ${PROJECT_SOURCE_DIR}/src/gpu/kernels/*.c)
  list(TRANSFORM patterns APPEND "[lu]")
  file(GLOB program_sources CONFIGURE_DEPENDS ${patterns})
  samebits_embed_programs(embedded ${program_sources})
  file(GLOB gpu_sources CONFIGURE_DEPENDS src/gpu/*.c src/gpu/kernels/*.c src/gpu/opencl/*.c)
  if(SAMEBITS_WITH_CUDA)
    file(GLOB cuda_sources CONFIGURE_DEPENDS src/gpu/cuda/*.c)
    list(APPEND gpu_sources ${cuda_sources})
    set_property(SOURCE ${cuda_sources} PROPERTY COMPILE_OPTIONS -idirafter ${SAMEBITS_CUDA_HEADERS})
    set_property(SOURCE src/runtime/drivers.c src/gpu/programs.c PROPERTY COMPILE_DEFINITIONS SB_WITH_CUDA)
  endif()
  list(APPEND sources ${gpu_sources})
  samebits_object_library(samebits_programs ${embedded})
  set(programs $<TARGET_OBJECTS:samebits_programs>)
else()
  list(FILTER sources EXCLUDE REGEX "/gpu(_[a-z_]+)?\\.c$")
endif()

samebits_object_library(samebits_objects ${sources})
target_include_directories(samebits_objects PRIVATE ${PROJECT_BINARY_DIR}/generated)
samebits_compile_kernels(samebits objects ${kernels})
list(APPEND objects ${programs})

add_library(samebits SHARED)
add_library(samebits_static STATIC)
foreach(library samebits samebits_static)
  add_library(samebits::${library} ALIAS ${library})
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:samebits_objects> ${objects})
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME samebits LINKER_LANGUAGE C)
endforeach()
set_target_properties(samebits PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
# The pool's threads outlive a dlclose. And a build that is loaded beside another, as in a
# benchmark of the two, must call its own functions.
if(NOT APPLE)  # whose linker has neither option, and binds a library to itself anyway
  target_link_options(samebits PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)
endif()

# A plug-in needs the headers, and a compiler that keeps the bits. It links to nothing.
add_library(samebits_plugin INTERFACE)
add_library(samebits::plugin ALIAS samebits_plugin)
set_target_properties(samebits_plugin PROPERTIES EXPORT_NAME plugin)
target_include_directories(samebits_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                     $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_options(samebits_plugin INTERFACE -fno-fast-math -ffp-contract=off)

# For benchmarks/profiler.json: the same library with the profiler's and the dump's hooks left out.
if(PROJECT_IS_TOP_LEVEL AND NOT APPLE)
  add_library(samebits_unwatched SHARED EXCLUDE_FROM_ALL ${sources} ${objects})
  samebits_warnings(samebits_unwatched)
  set_target_properties(samebits_unwatched PROPERTIES C_VISIBILITY_PRESET hidden
                                                      EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(samebits_unwatched PRIVATE ${PROJECT_BINARY_DIR}/generated)
  target_compile_definitions(samebits_unwatched PRIVATE SB_HOOKS=0)
  target_link_libraries(samebits_unwatched PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
  target_link_options(samebits_unwatched PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)
endif()

if(SAMEBITS_PYTHON)
  set(SAMEBITS_CLI ON)
endif()
if(SAMEBITS_CLI OR SAMEBITS_TESTS)
  include(cmake/check.cmake)
endif()
if(SAMEBITS_CLI OR SAMEBITS_LLM)
  include(cmake/dist.cmake)
  include(cmake/llm.cmake)
endif()
if(SAMEBITS_STANDARDS AND "ops/contraction" IN_LIST folders)
  include(cmake/standards.cmake)
endif()
if(SAMEBITS_CLI)
  add_subdirectory(tools/cli)
endif()
if(SAMEBITS_PYTHON)
  add_subdirectory(python)
endif()
if(SAMEBITS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SAMEBITS_INSTALL)
  include(cmake/install.cmake)
endif()
