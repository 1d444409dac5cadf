# A project of its own, since libFuzzer needs Clang, and the libraries must be built with its sanitizers. tools/fuzz
# builds it.
cmake_minimum_required(VERSION 3.25)
project(flowtrain_fuzz LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_BUILD_TYPE Fuzz)
set(FLOWTRAIN_TESTS OFF CACHE BOOL "")
set(FLOWTRAIN_CUDA OFF CACHE BOOL "")
# Debian's oneDNN uses GCC's OpenMP, and Clang would look for its own.
set(CMAKE_DISABLE_FIND_PACKAGE_OpenMP ON)
set(OpenMP_FOUND ON)
set(OpenMP_CXX_LIBRARIES gomp)

set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link -O1 -g1 -Wno-deprecated-declarations)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_subdirectory(../.. flowtrain EXCLUDE_FROM_ALL)

add_executable(flowtrain-fuzz main.cpp targets.cpp)
target_include_directories(flowtrain-fuzz PRIVATE ../..)
target_link_options(flowtrain-fuzz PRIVATE ${sanitizers} -fsanitize=fuzzer)
target_link_libraries(flowtrain-fuzz PRIVATE flowtrain_nodes)
