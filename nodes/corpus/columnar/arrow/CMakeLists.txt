# Apache Arrow, as a plugin in lib/flowtrain that is loaded only for a Parquet or an Arrow file.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(flowtrain_arrow MODULE ${sources})
flowtrain_plugin(flowtrain_arrow ${FLOWTRAIN_PLUGIN_DIR})
flowtrain_compile_by_folder(flowtrain_arrow)
target_link_libraries(flowtrain_arrow PRIVATE apache_arrow fmt::fmt simdjson::simdjson)
if(FLOWTRAIN_ARROW_LIBRARIES)
  set_target_properties(flowtrain_arrow PROPERTIES BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN)
endif()
