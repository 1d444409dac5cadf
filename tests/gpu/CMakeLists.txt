find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(gpu_tests muon_test.cpp op_table_test.cpp recurrent_test.cpp replica_test.cpp search_test.cpp
  products_test.cpp shards_test.cpp)
target_link_libraries(gpu_tests PRIVATE flowtrain_gpu GTest::gtest_main PkgConfig::hwy)
gtest_discover_tests(gpu_tests DISCOVERY_MODE PRE_TEST)
add_test(NAME Products.Int8WithoutVnni COMMAND gpu_tests --gtest_filter=Products.Int8*)
set_tests_properties(Products.Int8WithoutVnni PROPERTIES ENVIRONMENT FLOWTRAIN_NO_VNNI=1)

if(NOT FLOWTRAIN_HAS_CUDA)
  return()
endif()

add_executable(cuda_tests cuda_test.cpp nccl_test.cpp)
target_link_libraries(cuda_tests PRIVATE flowtrain_gpu GTest::gtest_main)
add_subdirectory(emulator)

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
  OUTPUT_VARIABLE asan_library OUTPUT_STRIP_TRAILING_WHITESPACE)
add_executable(emulated_tests device_runs_test.cpp emulation_test.cpp two_gpus_test.cpp)
target_compile_options(emulated_tests PRIVATE -O0)
target_compile_definitions(emulated_tests PRIVATE
  FLOWTRAIN_ASAN_LIBRARY="${asan_library}:$<TARGET_FILE:sanitizer_first>"
  FLOWTRAIN_CUDA_TESTS="$<TARGET_FILE:cuda_tests>"
  FLOWTRAIN_EMULATED_PLUGIN="$<TARGET_FILE:emulated_cuda>"
  FLOWTRAIN_EMULATED_DEVICE="$<TARGET_FILE:emulated_device>"
  FLOWTRAIN_HAS_NCCL=$<IF:$<BOOL:${NCCL_INCLUDE_DIR}>,true,false>
  FLOWTRAIN_UNLOADABLE_PLUGIN="$<TARGET_FILE:unloadable_cuda>"
  FLOWTRAIN_HAS_CUDNN=$<IF:$<TARGET_EXISTS:emulated_cudnn>,true,false>)
target_link_libraries(emulated_tests PRIVATE flowtrain_test_support)
add_dependencies(emulated_tests cuda_tests emulated_cuda sanitizer_first unloadable_cuda)
gtest_discover_tests(emulated_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
