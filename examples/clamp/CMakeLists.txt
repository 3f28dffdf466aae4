# A plug-in and its tests, against an installed samebits:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.21)
project(clamp C)
find_package(samebits REQUIRED)

add_library(clamp MODULE clamp.c)
target_link_libraries(clamp PRIVATE samebits::plugin)

enable_testing()
add_executable(clamp_test clamp_test.c)
target_link_libraries(clamp_test PRIVATE samebits::samebits_test)
add_test(NAME clamp COMMAND ${CMAKE_COMMAND} -E env SAMEBITS_OP_PATH=$<TARGET_FILE:clamp>
                            $<TARGET_FILE:clamp_test>)
