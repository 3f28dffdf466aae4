# libsamebits_blas: BLAS's real products, over libsamebits's public functions.

file(GLOB blas_sources CONFIGURE_DEPENDS src/blas/*.c)
samebits_object_library(samebits_blas_objects ${blas_sources})
add_library(samebits_blas SHARED $<TARGET_OBJECTS:samebits_blas_objects>)
add_library(samebits::samebits_blas ALIAS samebits_blas)
target_link_libraries(samebits_blas PRIVATE samebits)
set_target_properties(samebits_blas PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                               LINKER_LANGUAGE C INSTALL_RPATH $ORIGIN)
