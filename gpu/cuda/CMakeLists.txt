# The CUDA back end and cuDNN's attention, as two plugins in lib/flowtrain.

set(host_sources cuda_backend.cpp fused_attention.cpp nccl_collective.cpp plugin.cpp products.cpp transfers.cpp)
set(kernel_sources
  align.cu attention.cu column_sums.cu elementwise.cu embed.cu heads.cu norm.cu optimizer.cu ragged.cu recurrent.cu
  search.cu spelling.cu ssru.cu xent.cu)
list(TRANSFORM kernel_sources PREPEND kernels/)

add_library(flowtrain_cuda MODULE ${host_sources} ${kernel_sources})
flowtrain_plugin(flowtrain_cuda ${FLOWTRAIN_PLUGIN_DIR})
target_compile_options(flowtrain_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_link_libraries(flowtrain_cuda PRIVATE CUDA::cudart CUDA::cublas CUDA::cublasLt ${CMAKE_DL_LIBS})
set_source_files_properties(plugin.cpp PROPERTIES COMPILE_DEFINITIONS "${FLOWTRAIN_CODE_DEFINITIONS}")
set_target_properties(flowtrain_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Shared)

if(TARGET cudnn_frontend)
  add_library(flowtrain_sdpa_graph STATIC cudnn/graph.cpp)
  set_target_properties(flowtrain_sdpa_graph PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  # It runs once for each shape, and takes minutes to optimise.
  target_compile_options(flowtrain_sdpa_graph PRIVATE -O0)
  target_link_libraries(flowtrain_sdpa_graph PUBLIC cudnn_frontend)

  add_library(flowtrain_cudnn MODULE cudnn/library.cpp)
  flowtrain_plugin(flowtrain_cudnn ${FLOWTRAIN_PLUGIN_DIR})
  target_link_libraries(flowtrain_cudnn PRIVATE flowtrain_sdpa_graph CUDA::cuda_driver)
  add_dependencies(flowtrain_cuda flowtrain_cudnn)
endif()
