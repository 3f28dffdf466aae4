# libsamebits_llm: the language-model runner, over libsamebits's public functions.

find_package(PkgConfig REQUIRED)
pkg_check_modules(LLM_NEEDS REQUIRED IMPORTED_TARGET jansson>=2.11 libpcre2-8>=10.40 libutf8proc)

file(GLOB_RECURSE llm_sources CONFIGURE_DEPENDS src/llm/*.c)
samebits_object_library(samebits_llm_objects ${llm_sources})
target_link_libraries(samebits_llm_objects PRIVATE PkgConfig::LLM_NEEDS)

file(GLOB io_sources CONFIGURE_DEPENDS src/io/*.c)
samebits_object_library(samebits_io ${io_sources})
target_link_libraries(samebits_io PRIVATE PkgConfig::LLM_NEEDS)

add_library(samebits_llm SHARED $<TARGET_OBJECTS:samebits_llm_objects> $<TARGET_OBJECTS:samebits_io>)
add_library(samebits::samebits_llm ALIAS samebits_llm)
target_link_libraries(samebits_llm PUBLIC samebits PRIVATE PkgConfig::LLM_NEEDS m)
set_target_properties(samebits_llm PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE C
                                              INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
