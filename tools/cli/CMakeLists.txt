pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3>=3.25)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/bench.cmake)

file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS ../html/*.c ../prof/*.c ../bench/*.c)
file(GLOB command_sources CONFIGURE_DEPENDS *.c)
set(tool_kernels ${tool_sources})
list(FILTER tool_kernels INCLUDE REGEX "kernel\\.c$")
list(FILTER tool_sources EXCLUDE REGEX "kernel\\.c$")
samebits_compile_kernels(samebits_tool tool_objects ${tool_kernels})
samebits_list_adapters(${CMAKE_CURRENT_BINARY_DIR}/adapter_list.h)
samebits_embed_support(${CMAKE_CURRENT_BINARY_DIR}/support_files.h)

samebits_object_library(samebits_tool_objects ${tool_sources})
target_include_directories(samebits_tool_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(samebits_tool_objects SYSTEM PRIVATE ${CSV_INCLUDE_DIR})
target_link_libraries(samebits_tool_objects PRIVATE PkgConfig::LLM_NEEDS PkgConfig::SQLITE)

# All that lies below the command. It goes in whole and is exported, since the benchmark's plug-ins
# take their functions from the command.
add_library(samebits_tools INTERFACE)
target_sources(samebits_tools INTERFACE
  $<TARGET_OBJECTS:samebits_tool_objects> ${tool_objects} $<TARGET_OBJECTS:samebits_check>
  $<TARGET_OBJECTS:samebits_io> $<TARGET_OBJECTS:samebits_llm_objects>
  $<TARGET_OBJECTS:samebits_dist_objects> $<TARGET_OBJECTS:samebits_objects> ${objects})
target_link_libraries(samebits_tools INTERFACE PkgConfig::LLM_NEEDS PkgConfig::SQLITE ${CSV_LIBRARY}
                                               Threads::Threads m ${CMAKE_DL_LIBS})

add_executable(samebits_cli ${command_sources})
samebits_warnings(samebits_cli)
target_link_libraries(samebits_cli PRIVATE samebits_tools)
set_target_properties(samebits_cli PROPERTIES
  OUTPUT_NAME samebits
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
  C_VISIBILITY_PRESET hidden
  ENABLE_EXPORTS ON)

if(SAMEBITS_INSTALL)
  install(TARGETS samebits_cli RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")
  install(FILES ${PROJECT_SOURCE_DIR}/include/samebits_bench.h TYPE INCLUDE)
endif()
