# cmake -Dfolder=DIR -Dname=NAME -Dparts=FILES -P: writes one sb_gpu_program, for gpu.cmake. A part
# is named NAME_TYPE.i or NAME_TYPE.fatbin.

set(text "#include \"gpu/driver.h\"\n")
set(fields ".name = \"${name}\"")
set(field_of_i sources)
set(field_of_fatbin images)
foreach(part IN LISTS parts)
  string(REGEX MATCH "_([FI][0-9]+)\\.([a-z]+)$" _ "${part}")
  set(type ${CMAKE_MATCH_1})
  set(field ${field_of_${CMAKE_MATCH_2}})
  file(READ ${part} bytes HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
  string(APPEND text "static _Alignas(16) const unsigned char ${field}_${type}[] = \"${bytes}\";\n")
  string(APPEND fields ", .${field}[SB_WORK_${type}] = ${field}_${type}")
endforeach()
file(WRITE ${folder}/${name}.c "${text}sb_gpu_program sb_program_${name} = {${fields}};\n")
