# What the scripts in tools/bench run beside flowtrain. `cmake --build build --target bench` builds them.

add_executable(flowtrain-fma-peak fma_peak.cpp)
target_compile_options(flowtrain-fma-peak PRIVATE -ffp-contract=fast)
target_link_libraries(flowtrain-fma-peak PRIVATE flowtrain_graph fmt::fmt)
add_custom_target(bench)
add_dependencies(bench flowtrain flowtrain-fma-peak)

foreach(name inspect overlap render tokenize words)
  add_executable(flowtrain-${name} ${name}.cpp)
  target_link_libraries(flowtrain-${name} PRIVATE flowtrain_nodes)
  add_dependencies(bench flowtrain-${name})
endforeach()
