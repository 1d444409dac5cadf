cmake_minimum_required(VERSION 3.25)
project(flowtrain VERSION 0.2.0 LANGUAGES CXX
  DESCRIPTION "Trains translation and language models straight from raw, compressed text")

option(FLOWTRAIN_TESTS "Build the tests" ON)
option(FLOWTRAIN_CUDA "Build the CUDA back end, if the toolkit is found" ON)
option(FLOWTRAIN_WERROR "Treat compiler warnings as errors" OFF)

include(tools/cmake/settings.cmake)
include(tools/cmake/dependencies.cmake)
include(tools/cmake/cuda.cmake)
pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c)
if(NOT mpi_FOUND)
  message(STATUS "Building without Open MPI (libopenmpi-dev): flowtrain will train on one machine only")
endif()

add_subdirectory(graph)
add_subdirectory(gpu)
add_subdirectory(nodes)
add_subdirectory(tools/flowtrain)
add_subdirectory(tools/bench/programs)
include(tools/cmake/layers.cmake)
include(tools/cmake/install.cmake)

if(FLOWTRAIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/gpu)
endif()
