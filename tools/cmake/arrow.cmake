# Finds Apache Arrow's C++ libraries, which are optional: the system's, or else those that tools/arrow has fetched.
# Makes the target apache_arrow. FLOWTRAIN_ARROW_LIBRARIES lists the fetched libraries, which go beside the plugin.

set(FLOWTRAIN_ARROW_LIBRARIES "")
set(FLOWTRAIN_ARROW_FOLDER ${PROJECT_BINARY_DIR}/arrow)
if(NOT FLOWTRAIN_ARROW)
  return()
endif()

# tools/build asks for the same version.
pkg_check_modules(system_arrow QUIET IMPORTED_TARGET parquet>=21)
if(system_arrow_FOUND)
  add_library(apache_arrow ALIAS PkgConfig::system_arrow)
  return()
endif()

file(GLOB fetched CONFIGURE_DEPENDS ${FLOWTRAIN_ARROW_FOLDER}/lib/lib*.so.*)
if(NOT fetched)
  message(STATUS "Building without Parquet and Arrow files: `tools/arrow ${PROJECT_BINARY_DIR}` fetches the libraries")
  return()
endif()
file(COPY ${fetched} DESTINATION ${FLOWTRAIN_PLUGIN_DIR})
list(TRANSFORM fetched REPLACE ".*/" ${FLOWTRAIN_PLUGIN_DIR}/ OUTPUT_VARIABLE FLOWTRAIN_ARROW_LIBRARIES)
add_library(apache_arrow INTERFACE IMPORTED)
target_include_directories(apache_arrow INTERFACE ${FLOWTRAIN_ARROW_FOLDER}/include)
target_link_libraries(apache_arrow INTERFACE ${FLOWTRAIN_ARROW_LIBRARIES})
