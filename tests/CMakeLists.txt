enable_language(CXX)

list(TRANSFORM folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/tests/*_test.c"
     OUTPUT_VARIABLE patterns)
if(NOT SAMEBITS_OPS)
  list(APPEND patterns runtime/*.c)
endif()
file(GLOB test_sources CONFIGURE_DEPENDS framework/*.c ${patterns})

add_executable(op_tests ${test_sources})
samebits_warnings(op_tests)
target_include_directories(op_tests PRIVATE .)
target_link_libraries(op_tests PRIVATE samebits_static Threads::Threads m)
add_test(NAME op_tests COMMAND op_tests)

if(NOT SAMEBITS_OPS)
  add_executable(embed_test embed_test.cpp)
  target_compile_features(embed_test PRIVATE cxx_std_17)
  target_compile_options(embed_test PRIVATE -Wall -Wextra)
  target_link_libraries(embed_test PRIVATE samebits_static)
  target_link_options(embed_test PRIVATE LINKER:--wrap=malloc,--wrap=pthread_create)
  add_test(NAME embed_test COMMAND embed_test)
endif()
