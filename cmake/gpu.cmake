# Embeds the GPU programs in the library. A *.cl file is embedded once for each working type, as
# OpenCL C. With SAMEBITS_CUDA, it and each *.cu file are also embedded as nvcc's code: for sm_90a
# if the name ends in _sm90, and otherwise for sm_80 and sm_90, with PTX for later GPUs.
# SAMEBITS_CUDA_CAPABILITY narrows that to the machine code of one kind of GPU.

if(SAMEBITS_CUDA OR SAMEBITS_SIMULATE_CUDA)
  set(SAMEBITS_WITH_CUDA ON)
  find_program(SAMEBITS_NVCC nvcc PATHS /usr/local/cuda/bin)
  if(NOT SAMEBITS_GPU OR (NOT SAMEBITS_NVCC AND NOT SAMEBITS_SIMULATE_CUDA))
    message(FATAL_ERROR "The CUDA kernels need NVIDIA's nvcc on PATH, and a build with GPUs.")
  endif()
  if(NOT SAMEBITS_CUDA_CAPABILITY MATCHES "^([89][0-9]|1[0-9][0-9])?$")
    message(FATAL_ERROR "SAMEBITS_CUDA_CAPABILITY is a number from 80 up, such as 90 for an H100.")
  endif()
  get_filename_component(toolkit "${SAMEBITS_NVCC}/../.." ABSOLUTE)
  get_filename_component(real_nvcc "${SAMEBITS_NVCC}" REALPATH)
  find_path(SAMEBITS_CUDA_HEADERS cuda.h REQUIRED
            HINTS ${toolkit} ${real_nvcc}/../.. PATHS /usr/local/cuda
            PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include)
endif()

# Sets `result` to the working types that a program is built for.
function(samebits_program_types result source)
  if(source MATCHES "\\.cu$")
    set(${result} F32 PARENT_SCOPE)
  else()
    set(${result} F32 F64 I64 PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to nvcc's options for a program's targets. It is empty if no GPU will load it.
function(samebits_cuda_targets result source)
  if(SAMEBITS_SIMULATE_CUDA)
    set(targets "")
  elseif(source MATCHES "_sm90\\.cu$")
    set(targets -gencode=arch=compute_90a,code=sm_90a)
    if(SAMEBITS_CUDA_CAPABILITY AND NOT SAMEBITS_CUDA_CAPABILITY EQUAL 90)
      set(targets "")
    endif()
  elseif(SAMEBITS_CUDA_CAPABILITY)
    set(targets -gencode=arch=compute_80,code=sm_${SAMEBITS_CUDA_CAPABILITY})
  else()
    set(targets -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=sm_90
                -gencode=arch=compute_80,code=compute_80)
  endif()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# Adds the rule for one fat binary. With no targets, it holds only its own name.
function(samebits_compile_cuda stem source type)
  samebits_cuda_targets(targets ${source})
  if(NOT targets)
    get_filename_component(name ${stem} NAME)
    add_custom_command(OUTPUT ${stem}.fatbin VERBATIM
      COMMAND ${CMAKE_COMMAND} -E echo "a placeholder for ${name}" > ${stem}.fatbin)
    return()
  endif()
  add_custom_command(OUTPUT ${stem}.fatbin DEPENDS ${source} DEPFILE ${stem}.fatbin.d VERBATIM
    COMMAND ${CMAKE_COMMAND} -E echo "compiling ${source}"
    COMMAND ${SAMEBITS_NVCC} -x cu -std=c++17 -fatbin --fmad=false -Xfatbin=-compress-all
            -diag-suppress=177 ${targets} --resource-usage
            "$<$<BOOL:${SAMEBITS_WERROR}>:-Werror;all-warnings>"
            -DSB_IN_${type} -I${PROJECT_SOURCE_DIR}/src ${source}
            -MD -MF ${stem}.fatbin.d -MT ${stem}.fatbin -o ${stem}.fatbin
    COMMAND_EXPAND_LISTS)
endfunction()

# Sets `result` to the C files that it generates.
function(samebits_embed_programs result)
  set(made "")
  set(folder ${PROJECT_BINARY_DIR}/gpu)
  file(MAKE_DIRECTORY ${folder})
  foreach(source IN LISTS ARGN)
    get_filename_component(name ${source} NAME_WE)
    samebits_program_types(types ${source})
    set(parts "")
    foreach(type IN LISTS types)
      set(stem ${folder}/${name}_${type})
      if(source MATCHES "\\.cl$")
        add_custom_command(OUTPUT ${stem}.i DEPENDS ${source} DEPFILE ${stem}.d VERBATIM
          COMMAND ${CMAKE_C_COMPILER} -E -P -x c -undef -nostdinc -w -D__OPENCL_VERSION__=120
                  -DSB_IN_${type} -I${PROJECT_SOURCE_DIR}/src ${source}
                  -MD -MF ${stem}.d -MT ${stem}.i -o ${stem}.i)
        list(APPEND parts ${stem}.i)
      endif()
      if(SAMEBITS_WITH_CUDA)
        samebits_compile_cuda(${stem} ${source} ${type})
        list(APPEND parts ${stem}.fatbin)
      endif()
    endforeach()
    add_custom_command(OUTPUT ${folder}/${name}.c VERBATIM
      DEPENDS ${parts} ${PROJECT_SOURCE_DIR}/cmake/embed_program.cmake
      COMMAND ${CMAKE_COMMAND} -Dfolder=${folder} -Dname=${name} "-Dparts=${parts}"
              -P ${PROJECT_SOURCE_DIR}/cmake/embed_program.cmake)
    list(APPEND made ${folder}/${name}.c)
  endforeach()
  set(${result} ${made} PARENT_SCOPE)
endfunction()
