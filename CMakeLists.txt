cmake_minimum_required(VERSION 3.25)
project(flowtrain VERSION 0.1.0 LANGUAGES CXX)

option(FLOWTRAIN_TESTS "Build the tests" ON)
option(FLOWTRAIN_CUDA "Build the CUDA back end, if the toolkit is found" ON)
option(FLOWTRAIN_WERROR "Treat compiler warnings as errors" OFF)

include(tools/cmake/settings.cmake)
include(tools/cmake/dependencies.cmake)
include(tools/cmake/cuda.cmake)

add_subdirectory(graph)
add_subdirectory(gpu)
add_subdirectory(nodes)
add_subdirectory(tools/flowtrain)
add_subdirectory(tools/bench)

if(FLOWTRAIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/gpu)
endif()
