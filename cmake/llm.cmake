# libsamebits_llm: the language-model runner, over libsamebits's public functions.

pkg_check_modules(LLM_NEEDS REQUIRED IMPORTED_TARGET jansson>=2.11 libpcre2-8>=10.40 libutf8proc)

file(GLOB_RECURSE llm_sources CONFIGURE_DEPENDS src/llm/*.c)
samebits_object_library(samebits_llm_objects ${llm_sources})
target_link_libraries(samebits_llm_objects PRIVATE PkgConfig::LLM_NEEDS)

samebits_upper_library(samebits_llm)
target_link_libraries(samebits_llm PUBLIC samebits samebits_dist PRIVATE PkgConfig::LLM_NEEDS m)
