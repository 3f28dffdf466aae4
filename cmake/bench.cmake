# The two headers that are generated for the benchmark harness.

# Each file in tools/bench/adapters is written like a plug-in, and gets a symbol of its own.
function(samebits_list_adapters header)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/bench/adapters/*.c)
  set(text "#define BENCH_ADAPTER_FILES(X)")
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME_WE)
    string(MAKE_C_IDENTIFIER ${name} name)
    string(APPEND text " X(${name})")
    set_property(SOURCE ${file} PROPERTY COMPILE_DEFINITIONS SB_BENCH_SYMBOL=bench_adapters_${name})
  endforeach()
  file(CONFIGURE OUTPUT ${header} CONTENT "${text}\n")
endfunction()

# The command carries these files, so that it works wherever it is copied.
function(samebits_embed_support header)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h
                                    ${PROJECT_SOURCE_DIR}/tools/bench/python/*.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(text "")
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME)
    file(READ ${file} bytes HEX)
    string(REGEX REPLACE ".." "\\\\x\\0" bytes ${bytes})
    string(APPEND text "{\"${name}\", \"${bytes}\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${header} CONTENT "${text}")
endfunction()
