find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(gpu_tests op_table_test.cpp replica_test.cpp)
target_link_libraries(gpu_tests PRIVATE flowtrain_gpu GTest::gtest_main)
gtest_discover_tests(gpu_tests DISCOVERY_MODE PRE_TEST)

if(NOT FLOWTRAIN_HAS_CUDA)
  return()
endif()

add_executable(cuda_tests cuda_test.cpp)
target_link_libraries(cuda_tests PRIVATE flowtrain_gpu GTest::gtest_main)
add_subdirectory(emulator)
