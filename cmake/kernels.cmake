# Compiles each kernel source once per instruction set and working type; see src/simd/simd.h.

function(samebits_compile_kernels prefix result)
  set(builds scalar_f32 scalar_f64 scalar_i64)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND builds avx2_f32 avx2_f64 avx512_f32 avx512_f64)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
    list(APPEND builds neon_f32 neon_f64)
  endif()
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512bf16)
  if(SAMEBITS_EMULATE_AVX512)
    set(avx512_flags ${avx2_flags} -Wno-psabi -I${PROJECT_SOURCE_DIR}/tests)
  endif()

  # Without these, GCC leaves the independent chains of the elementary functions one after another.
  set(own "$<TARGET_PROPERTY:COMPILE_DEFINITIONS>")
  set(on_x86 "$<OR:$<IN_LIST:SB_FOR_AVX2,${own}>,$<IN_LIST:SB_FOR_AVX512,${own}>>")
  set(chained ${ARGN})
  list(FILTER chained INCLUDE REGEX "/(elementary|rows)_kernel\\.c$")
  if(chained AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    set_source_files_properties(${chained} PROPERTIES
      COMPILE_OPTIONS "$<${on_x86}:-fschedule-insns>;$<${on_x86}:-fsched-pressure>")
  endif()

  set(objects "")
  foreach(build IN LISTS builds)
    string(REGEX MATCH "(.+)_(.+)" _ ${build})
    string(TOUPPER "SB_FOR_${CMAKE_MATCH_1};SB_IN_${CMAKE_MATCH_2}" definitions)
    samebits_object_library(${prefix}_${build} ${ARGN})
    target_compile_definitions(${prefix}_${build} PRIVATE SB_TARGET=${build} ${definitions})
    target_compile_options(${prefix}_${build} PRIVATE ${${CMAKE_MATCH_1}_flags})
    if(SAMEBITS_FUZZ)  # They parse nothing, and with coverage, clang takes ten minutes over one.
      target_compile_options(${prefix}_${build} PRIVATE -fno-sanitize=all)
    endif()
    list(APPEND objects $<TARGET_OBJECTS:${prefix}_${build}>)
  endforeach()
  set(${result} ${objects} PARENT_SCOPE)
endfunction()
