file(GLOB sources CONFIGURE_DEPENDS *.cpp check/*.cpp collective/*.cpp cpu/*.cpp devices/*.cpp models/*.cpp
  objectives/*.cpp ops/*.cpp
  optim/*.cpp replica/*.cpp search/*.cpp tape/*.cpp)
list(FILTER sources EXCLUDE REGEX "/probe_main\\.cpp$")
add_library(flowtrain_gpu STATIC ${sources})
# The kernels keep vectors in arrays, which the length-agnostic targets forbid. The SSE targets only cost build time.
target_compile_definitions(flowtrain_gpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
target_compile_options(flowtrain_gpu PRIVATE -fopenmp-simd)
target_link_libraries(flowtrain_gpu PRIVATE TBB::tbb PkgConfig::hwy onednn fmt::fmt ${CMAKE_DL_LIBS})
set_source_files_properties(devices/cuda_loader.cpp collective/machines.cpp
  PROPERTIES COMPILE_DEFINITIONS FLOWTRAIN_VERSION="${PROJECT_VERSION}")

flowtrain_compile_by_folder(flowtrain_gpu)
# Highway includes a kernel's file again for each instruction set.
list(FILTER sources INCLUDE REGEX "/gpu/cpu/[^/]*$")
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(mpi_FOUND)
  add_subdirectory(collective/mpi)
endif()
if(FLOWTRAIN_HAS_CUDA)
  add_subdirectory(cuda)
  add_executable(flowtrain-probe devices/probe_main.cpp)
  set_target_properties(flowtrain-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${FLOWTRAIN_PLUGIN_DIR})
  target_link_libraries(flowtrain-probe PRIVATE flowtrain_gpu fmt::fmt)
endif()
