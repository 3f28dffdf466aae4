# The sweep and the recorded digests, which the command and the operator tests share.

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/check/digests.txt)
file(READ ${PROJECT_SOURCE_DIR}/tools/check/digests.txt bytes HEX)
string(REGEX REPLACE ".." "\\\\x\\0" bytes ${bytes})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/built_in_digests.h CONTENT "\"${bytes}\"\n")

file(GLOB check_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/check/*.c)
samebits_object_library(samebits_check ${check_sources})
target_include_directories(samebits_check PRIVATE ${PROJECT_BINARY_DIR}/generated)

# The test framework, which plug-ins use too. It reaches into the library, so it links statically.
file(GLOB framework_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/framework/*.c)
add_library(samebits_test STATIC ${framework_sources} $<TARGET_OBJECTS:samebits_check>
                                 src/io/array.c src/io/digest.c src/io/mapping.c)
add_library(samebits::samebits_test ALIAS samebits_test)
samebits_warnings(samebits_test)
set_target_properties(samebits_test PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(samebits_test PRIVATE tests)
target_link_libraries(samebits_test PUBLIC samebits_static m)
