cmake_minimum_required(VERSION 3.25)
project(flowtrain VERSION 0.1.0 LANGUAGES CXX)

option(FLOWTRAIN_TESTS "Build the tests" ON)
option(FLOWTRAIN_WERROR "Treat compiler warnings as errors" OFF)

include(tools/cmake/settings.cmake)
include(tools/cmake/dependencies.cmake)

add_subdirectory(graph)
add_subdirectory(gpu)
add_subdirectory(nodes)
add_subdirectory(tools/flowtrain)

if(FLOWTRAIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
