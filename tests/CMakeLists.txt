include(GoogleTest)

# The tests' own code is not what takes their time, and optimizing it would double the build's.
add_compile_options(-O0)

# Runs the program as a user does. It brings GoogleTest, with its main.
add_library(flowtrain_test_support STATIC support/corpora.cpp support/packing.cpp support/sandbox.cpp)
target_compile_definitions(flowtrain_test_support PRIVATE
  FLOWTRAIN_PROGRAM="$<TARGET_FILE:flowtrain>" FLOWTRAIN_SOURCE="${PROJECT_SOURCE_DIR}")
target_link_libraries(flowtrain_test_support PUBLIC GTest::gmock GTest::gtest_main nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::archive PkgConfig::zstd PkgConfig::lzma PkgConfig::lz4)
add_dependencies(flowtrain_test_support flowtrain)

# The graph is built again from its sources, to run under the sanitizers.
get_target_property(graph_sources flowtrain_graph SOURCES)
list(TRANSFORM graph_sources PREPEND ${PROJECT_SOURCE_DIR}/graph/)
# oneTBB 2021.8's own header casts a task after destroying it, which only the vptr check sees.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
add_executable(graph_tests graph/bounds_test.cpp graph/stages_test.cpp ${graph_sources})
target_compile_options(graph_tests PRIVATE ${sanitizers} -g1)
target_link_options(graph_tests PRIVATE ${sanitizers})
target_link_libraries(graph_tests PRIVATE GTest::gmock GTest::gtest_main TBB::tbb fmt::fmt Threads::Threads)

# GoogleTest's main must be linked first, since Debian's fastText library exports a main of its own.
file(GLOB sources CONFIGURE_DEPENDS nodes/*/*.cpp fuzz/replay_test.cpp fuzz/targets.cpp gpu/host_memory_test.cpp)
add_executable(nodes_tests ${sources})
flowtrain_compile_by_folder(nodes_tests)
target_link_libraries(nodes_tests PRIVATE GTest::gtest_main flowtrain_nodes flowtrain_test_support rapidcheck PkgConfig::sentencepiece)

file(GLOB sources CONFIGURE_DEPENDS tools/*.cpp tools/*/*.cpp)
add_executable(tools_tests ${sources})
flowtrain_compile_by_folder(tools_tests)
# The loopback servers of tools/addresses/ speak TLS, and check S3's signatures.
find_package(OpenSSL 3 REQUIRED)
target_link_libraries(tools_tests PRIVATE GTest::gtest_main flowtrain_nodes flowtrain_test_support OpenSSL::SSL)
add_library(bare_disk MODULE support/bare_disk.cpp)
target_compile_definitions(tools_tests PRIVATE FLOWTRAIN_BARE_DISK="$<TARGET_FILE:bare_disk>")
add_dependencies(tools_tests bare_disk)

foreach(tests graph_tests nodes_tests tools_tests)
  # The time limit only turns a hang into a failure.
  gtest_discover_tests(${tests} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
endforeach()

add_test(NAME Installed.TheProgramAndTheExamplesWork COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR})

if(FLOWTRAIN_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME Python.Batches COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/python/test_batches.py)
  file(GLOB guides CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/guides/*.md)
  list(FILTER guides EXCLUDE REGEX "/(installing|troubleshooting|upgrading|coming-from)\\.md$")
  set(python_tests Python.Batches)
  foreach(guide IN LISTS guides)
    cmake_path(GET guide STEM name)
    add_test(NAME Guide.${name} COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/bench/guides.py --tiny
      --program $<TARGET_FILE:flowtrain> ${guide})
    list(APPEND python_tests Guide.${name})
  endforeach()
  set_tests_properties(${python_tests} PROPERTIES TIMEOUT 600 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()

# The test of the installation builds the examples, and tools/fuzz the fuzzer. Here they are only made known to the lint.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/examples/*.cpp fuzz/main.cpp)
add_library(linted_only OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(linted_only SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/include)
