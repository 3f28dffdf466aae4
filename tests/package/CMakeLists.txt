# An outside project: against an installed samebits, or with SOURCE, against its source tree.
cmake_minimum_required(VERSION 3.21)
project(outside C CXX)

if(SOURCE)
  # Flags that would change the bits, if they reached the library.
  add_compile_options(-ffast-math)
  set(SAMEBITS_OPS add sum)
  add_subdirectory(${SOURCE} samebits)
  add_executable(subset subset.c)
  target_link_libraries(subset samebits::samebits_static)
else()
  find_package(samebits 0.1 REQUIRED)
  configure_file(../../examples/linear.c linear.cpp COPYONLY)
  add_executable(shared_c ../../examples/linear.c)
  add_executable(static_cpp ${PROJECT_BINARY_DIR}/linear.cpp)
  target_link_libraries(shared_c samebits::samebits)
  target_link_libraries(static_cpp samebits::samebits_static)
endif()
