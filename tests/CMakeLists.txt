list(TRANSFORM folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/tests/*_test.c"
     OUTPUT_VARIABLE patterns)
if(NOT SAMEBITS_OPS)
  list(APPEND patterns runtime/*.c)
endif()
file(GLOB test_sources CONFIGURE_DEPENDS framework/*.c ${patterns})

add_executable(op_tests ${test_sources} $<TARGET_OBJECTS:samebits_check>
                        ../src/io/array.c ../src/io/digest.c ../src/io/mapping.c)
samebits_warnings(op_tests)
target_include_directories(op_tests PRIVATE .)
target_link_libraries(op_tests PRIVATE samebits_static Threads::Threads m)
add_test(NAME op_tests COMMAND op_tests)

if(NOT SAMEBITS_OPS AND NOT CMAKE_CROSSCOMPILING)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr)
  add_executable(accuracy elementary/accuracy.c elementary/oracle.c)
  samebits_warnings(accuracy)
  target_include_directories(accuracy PRIVATE .)
  target_link_libraries(accuracy PRIVATE samebits_static PkgConfig::MPFR m)
  add_test(NAME accuracy COMMAND accuracy)
endif()

# It counts allocations and threads through GNU ld's --wrap.
if(NOT SAMEBITS_OPS AND NOT CMAKE_CROSSCOMPILING AND NOT APPLE)
  enable_language(CXX)
  add_executable(embed_test embed_test.cpp)
  target_compile_features(embed_test PRIVATE cxx_std_17)
  target_compile_options(embed_test PRIVATE -Wall -Wextra)
  target_link_libraries(embed_test PRIVATE samebits_static)
  target_link_options(embed_test PRIVATE LINKER:--wrap=malloc,--wrap=pthread_create)
  add_test(NAME embed_test COMMAND embed_test)
endif()
