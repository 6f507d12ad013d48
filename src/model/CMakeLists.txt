# libpenrose_model carries the dependencies that libpenrose does without.
pkg_check_modules(MODEL_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL jansson libpcre2-8 libutf8proc libxxhash libcurl
                  libcrypto)
penrose_layer(model LIBRARIES PkgConfig::MODEL_LIBRARIES)

# The base layer is hidden inside libpenrose, so this library has a copy of its own.
add_library(penrose_model SHARED)
penrose_add_layer(penrose_model model)
penrose_add_layer(penrose_model base)
target_link_libraries(penrose_model PUBLIC penrose)
penrose_install_library(penrose_model model REQUIRES penrose)

add_library(penrose_model_static STATIC)
penrose_add_layer(penrose_model_static model)
target_link_libraries(penrose_model_static PUBLIC penrose_static PkgConfig::MODEL_LIBRARIES)
