add_executable(flowtrain-gemm-peak gemm_peak.cpp)
target_link_libraries(flowtrain-gemm-peak PRIVATE onednn fmt::fmt)
add_dependencies(flowtrain flowtrain-gemm-peak) # So that tools/build is all that compare.py needs.

add_executable(flowtrain-tokenize tokenize.cpp)
target_link_libraries(flowtrain-tokenize PRIVATE flowtrain_nodes)
add_dependencies(flowtrain flowtrain-tokenize) # And all that tokenizing.py needs.

add_executable(flowtrain-inspect inspect.cpp)
target_link_libraries(flowtrain-inspect PRIVATE flowtrain_nodes)
add_dependencies(flowtrain flowtrain-inspect) # And exchanging.py.

add_executable(flowtrain-overlap overlap.cpp)
target_link_libraries(flowtrain-overlap PRIVATE flowtrain_nodes)
