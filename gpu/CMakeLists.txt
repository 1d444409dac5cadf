add_library(flowtrain_gpu STATIC
  arena.cpp
  cuda_loader.cpp
  devices.cpp
  parameters.cpp
  replica.cpp
  step.cpp
  check/compare.cpp
  check/op_table.cpp
  check/operands.cpp
  check/probe.cpp
  cpu/attention.cpp
  cpu/cpu_backend.cpp
  cpu/elementwise.cpp
  cpu/embed.cpp
  cpu/heads.cpp
  cpu/matmul.cpp
  cpu/norm.cpp
  cpu/optimizer.cpp
  cpu/search.cpp
  cpu/threads.cpp
  cpu/xent.cpp
  models/layers.cpp
  models/transformer.cpp
  ops/add_norm.cpp
  ops/attention.cpp
  ops/dropout_add.cpp
  ops/embed.cpp
  ops/linear.cpp
  ops/linear_xent.cpp
  optim/optimizer.cpp
  search/beams.cpp
  search/searcher.cpp)
# The kernels keep vectors in arrays, which the length-agnostic targets forbid. The SSE targets only cost build time.
target_compile_definitions(flowtrain_gpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
target_link_libraries(flowtrain_gpu PRIVATE TBB::tbb PkgConfig::hwy onednn fmt::fmt ${CMAKE_DL_LIBS})
set_source_files_properties(cuda_loader.cpp PROPERTIES COMPILE_DEFINITIONS FLOWTRAIN_VERSION="${PROJECT_VERSION}")

if(FLOWTRAIN_HAS_CUDA)
  add_subdirectory(cuda)
  add_executable(flowtrain-probe check/probe_main.cpp)
  set_target_properties(flowtrain-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${FLOWTRAIN_PLUGIN_DIR})
  target_link_libraries(flowtrain-probe PRIVATE flowtrain_gpu fmt::fmt)
endif()
