# The sweep and the recorded digests, which the command and the operator tests share.

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/check/digests.txt)
file(READ ${PROJECT_SOURCE_DIR}/src/check/digests.txt bytes HEX)
string(REGEX REPLACE ".." "\\\\x\\0" bytes ${bytes})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/built_in_digests.h CONTENT "\"${bytes}\"\n")

file(GLOB check_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/check/*.c)
samebits_object_library(samebits_check ${check_sources})
target_include_directories(samebits_check PRIVATE ${PROJECT_BINARY_DIR}/generated)
