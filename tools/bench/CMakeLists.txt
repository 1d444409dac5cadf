add_executable(flowtrain-gemm-peak gemm_peak.cpp)
target_link_libraries(flowtrain-gemm-peak PRIVATE onednn fmt::fmt)
