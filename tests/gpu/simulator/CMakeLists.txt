# The target `simulator`: a libcuda.so.1 for tests in the build's folder simulator/, and each GPU
# program compiled for it. Its parts are simulated_driver, simulated_NAME and simulated_NAME_TYPE.

enable_language(CXX)
set(folder ${PROJECT_BINARY_DIR}/simulator)
set(common -std=c++17 -march=native -fno-fast-math -ffp-contract=off -fno-math-errno
           -fno-strict-aliasing -fno-plt -fcf-protection=none -Wno-psabi)

file(GLOB driver_sources CONFIGURE_DEPENDS *.cpp)
add_library(simulated_driver SHARED ${driver_sources})
target_include_directories(simulated_driver SYSTEM PRIVATE ${SAMEBITS_CUDA_HEADERS})
set_property(SOURCE tensor_core.cpp PROPERTY INCLUDE_DIRECTORIES
             ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(simulated_driver PRIVATE ${common} -O2 -fno-semantic-interposition
                       -Wall -Wextra -Wshadow $<$<BOOL:${SAMEBITS_WERROR}>:-Werror>)
set_property(SOURCE modules.cpp PROPERTY COMPILE_DEFINITIONS
             IMAGES_FOLDER="${PROJECT_BINARY_DIR}/gpu" PROGRAMS_FOLDER="${folder}")
target_link_libraries(simulated_driver PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(simulated_driver PRIVATE LINKER:-Bsymbolic)
set_target_properties(simulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                  LIBRARY_OUTPUT_DIRECTORY ${folder})

# GCC's sanitizers report each access to the driver, which checks it (accesses.cpp). A test that
# plants a fault compiles its copy of a kernel with the flags in kernel_flags.txt.
set(kernel_flags ${common} -O1 -g1 -fPIC -fwrapv -fno-exceptions -w
    -fsanitize=thread,alignment -fno-sanitize-recover=alignment
    --param=tsan-instrument-func-entry-exit=0
    -include${CMAKE_CURRENT_SOURCE_DIR}/kernel/builtins.h)
set(kernel_includes ${CMAKE_CURRENT_SOURCE_DIR}/kernel ${PROJECT_SOURCE_DIR}/src)
list(JOIN kernel_flags "\n" lines)
file(CONFIGURE OUTPUT ${folder}/kernel_flags.txt CONTENT "${lines}\n")

add_custom_target(simulator)
foreach(source IN LISTS program_sources)
  get_filename_component(name ${source} NAME_WE)
  set_property(SOURCE ${source} PROPERTY LANGUAGE CXX)
  add_custom_target(simulated_${name})
  add_dependencies(simulator simulated_${name})
  samebits_program_types(types ${source})
  foreach(type IN LISTS types)
    set(target simulated_${name}_${type})
    add_library(${target} MODULE ${source})
    add_dependencies(simulated_${name} ${target})
    if(NOT name STREQUAL guard)  # which checks the indices of any operator
      add_dependencies(${target} simulated_guard_I64)
    endif()
    target_compile_definitions(${target} PRIVATE SB_IN_${type})
    target_compile_options(${target} PRIVATE ${kernel_flags})
    target_include_directories(${target} PRIVATE ${kernel_includes})
    target_link_libraries(${target} PRIVATE simulated_driver)
    set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}_${type}
                          LIBRARY_OUTPUT_DIRECTORY ${folder} EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
endforeach()
