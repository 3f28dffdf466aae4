# Other people's interfaces, each a thin library over libsamebits's public functions.

set(interfaces tapp)
if(NOT APPLE)  # whose programs cannot be given another BLAS by preloading
  list(APPEND interfaces blas)
endif()
foreach(interface IN LISTS interfaces)
  set(library samebits_${interface})
  file(GLOB interface_sources CONFIGURE_DEPENDS src/${interface}/*.c)
  add_library(${library} SHARED ${interface_sources})
  add_library(samebits::${library} ALIAS ${library})
  samebits_warnings(${library})
  target_link_libraries(${library} PUBLIC samebits)
  set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
    C_VISIBILITY_PRESET hidden INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
endforeach()
