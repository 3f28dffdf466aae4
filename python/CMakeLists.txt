# The Python package. It is assembled in python/samebits of the build folder, where it can be
# imported; pip installs the same files. Its extension holds all of the libraries.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include())"
                OUTPUT_VARIABLE numpy_include OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
set(package ${CMAKE_CURRENT_BINARY_DIR}/samebits)

file(GLOB_RECURSE native_sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(samebits_python MODULE ${native_sources} $<TARGET_OBJECTS:samebits_io>
                   $<TARGET_OBJECTS:samebits_llm_objects> $<TARGET_OBJECTS:samebits_dist_objects>
                   $<TARGET_OBJECTS:samebits_objects> ${objects})
samebits_warnings(samebits_python)
target_compile_definitions(samebits_python PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(samebits_python SYSTEM PRIVATE ${numpy_include})
target_link_libraries(samebits_python PRIVATE PkgConfig::LLM_NEEDS Threads::Threads m ${CMAKE_DL_LIBS})
set_target_properties(samebits_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package} C_VISIBILITY_PRESET hidden)
if(NOT APPLE)
  target_link_options(samebits_python PRIVATE LINKER:-Bsymbolic)
endif()

# What `samebits run` loads into each program. It links to no Python, and serves any from 3.8 on.
add_library(samebits_preload MODULE preload/preload.c)
samebits_warnings(samebits_preload)
target_link_libraries(samebits_preload PRIVATE Python::Module)
set_target_properties(samebits_preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/preload)
add_dependencies(samebits_python samebits_preload)

add_custom_command(OUTPUT ${package}/_operators.py
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/write_operators.py
          $<TARGET_FILE:samebits_cli> ${package}/_operators.py
  DEPENDS samebits_cli write_operators.py)
add_custom_target(samebits_python_operators ALL DEPENDS ${package}/_operators.py)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/samebits
     samebits/*.py samebits/*.pyi samebits/py.typed)
foreach(module IN LISTS modules)
  get_filename_component(folder ${package}/${module} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/samebits/${module} ${package}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS samebits_python samebits_cli LIBRARY DESTINATION samebits RUNTIME DESTINATION samebits/bin)
  install(TARGETS samebits_preload LIBRARY DESTINATION samebits/preload)
  install(FILES ${package}/_operators.py DESTINATION samebits)
  install(FILES samebits.pth samebits/_startup/_samebits_startup.py DESTINATION .)
endif()
