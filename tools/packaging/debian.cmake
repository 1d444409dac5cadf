# `cpack` makes the packages flowtrain and flowtrain-dev, and also flowtrain-arrow and flowtrain-cuda if those plugins
# were built.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The flowtrain authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)

set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME flowtrain)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "The program, its manual, and its plugin for Open MPI.")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_RECOMMENDS flowtrain-arrow)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SUGGESTS "flowtrain-cuda, graphviz, openmpi-bin")

set(same_version "flowtrain (= ${PROJECT_VERSION})")
list(JOIN flowtrain_debian_packages ", " libraries)
set(CPACK_DEBIAN_DEV_DESCRIPTION "The static libraries, their headers and their CMake package.")
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "${same_version}, ${libraries}")

set(CPACK_DEBIAN_ARROW_DESCRIPTION "The plugin for Parquet and Arrow files, over Apache Arrow's libraries.")
set(CPACK_DEBIAN_ARROW_PACKAGE_DEPENDS ${same_version})
# Fetched libraries are in the package, and need only what the program does. The system's are demanded.
if(NOT FLOWTRAIN_ARROW_LIBRARIES)
  set(CPACK_DEBIAN_ARROW_PACKAGE_SHLIBDEPS ON)
endif()

# NVIDIA's libraries come by many ways, so no package is demanded for them. The plugin names any that is missing.
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The plugins for NVIDIA's GPUs. They need CUDA ${CUDAToolkit_VERSION_MAJOR}, cuBLAS and cuDNN 9.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS ${same_version})

include(CPack)
