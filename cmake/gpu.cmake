# Embeds each *.cl file in the library, once for each working type: as OpenCL C, and with
# SAMEBITS_CUDA also as nvcc's code for sm_80 and sm_90, with PTX for later GPUs.

if(SAMEBITS_CUDA)
  find_program(SAMEBITS_NVCC nvcc PATHS /usr/local/cuda/bin)
  if(NOT SAMEBITS_NVCC OR NOT SAMEBITS_GPU)
    message(FATAL_ERROR "The CUDA kernels need NVIDIA's nvcc on PATH, and a build with GPUs.")
  endif()
endif()

# Sets `result` to the C files that it generates.
function(samebits_embed_programs result)
  set(made "")
  set(folder ${PROJECT_BINARY_DIR}/gpu)
  file(MAKE_DIRECTORY ${folder})
  foreach(source IN LISTS ARGN)
    get_filename_component(name ${source} NAME_WE)
    set(parts "")
    foreach(type F32 F64 I64)
      set(stem ${folder}/${name}_${type})
      set(common -DSB_IN_${type} -I${PROJECT_SOURCE_DIR}/src ${source})
      add_custom_command(OUTPUT ${stem}.i DEPENDS ${source} DEPFILE ${stem}.d VERBATIM
        COMMAND ${CMAKE_C_COMPILER} -E -P -x c -undef -nostdinc -w -D__OPENCL_VERSION__=120 ${common}
                -MD -MF ${stem}.d -MT ${stem}.i -o ${stem}.i)
      list(APPEND parts ${stem}.i)
      if(SAMEBITS_CUDA)
        add_custom_command(OUTPUT ${stem}.fatbin DEPENDS ${stem}.i ${source} VERBATIM
          COMMAND ${SAMEBITS_NVCC} -x cu -fatbin --fmad=false -Xfatbin=-compress-all -diag-suppress=177
                  -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=sm_90
                  -gencode=arch=compute_80,code=compute_80 --resource-usage
                  "$<$<BOOL:${SAMEBITS_WERROR}>:-Werror;all-warnings>" ${common} -o ${stem}.fatbin
          COMMAND_EXPAND_LISTS)
        list(APPEND parts ${stem}.fatbin)
      endif()
    endforeach()
    add_custom_command(OUTPUT ${folder}/${name}.c VERBATIM
      DEPENDS ${parts} ${PROJECT_SOURCE_DIR}/cmake/embed_program.cmake
      COMMAND ${CMAKE_COMMAND} -Dfolder=${folder} -Dname=${name} -Dcuda=${SAMEBITS_CUDA}
              -P ${PROJECT_SOURCE_DIR}/cmake/embed_program.cmake)
    list(APPEND made ${folder}/${name}.c)
  endforeach()
  set(${result} ${made} PARENT_SCOPE)
endfunction()
