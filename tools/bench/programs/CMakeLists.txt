# What the scripts in tools/bench run beside flowtrain. `cmake --build build --target bench` builds them.

add_executable(flowtrain-gemm-peak gemm_peak.cpp)
target_link_libraries(flowtrain-gemm-peak PRIVATE onednn fmt::fmt)
add_custom_target(bench)
add_dependencies(bench flowtrain flowtrain-gemm-peak)

foreach(name inspect overlap render tokenize words)
  add_executable(flowtrain-${name} ${name}.cpp)
  target_link_libraries(flowtrain-${name} PRIVATE flowtrain_nodes)
  add_dependencies(bench flowtrain-${name})
endforeach()
