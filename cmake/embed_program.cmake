# cmake -Dfolder=DIR -Dname=NAME -Dcuda=BOOL -P: writes one sb_gpu_program, for gpu.cmake.

set(text "#include \"gpu/driver.h\"\n")
set(extensions i)
if(cuda)
  list(APPEND extensions fatbin)
endif()
set(lists "")
foreach(extension IN LISTS extensions)
  foreach(type F32 F64 I64)
    file(READ ${folder}/${name}_${type}.${extension} bytes HEX)
    string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
    string(APPEND text "static _Alignas(16) const unsigned char ${extension}_${type}[] = \"${bytes}\";\n")
  endforeach()
  string(APPEND lists "{${extension}_F32, ${extension}_F64, ${extension}_I64}, ")
endforeach()
file(WRITE ${folder}/${name}.c
     "${text}sb_gpu_program sb_program_${name} = {.name = \"${name}\", ${lists}};\n")
