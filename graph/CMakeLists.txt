add_library(flowtrain_graph STATIC buffer.cpp cores.cpp crew.cpp drawing.cpp fibers.cpp graph.cpp meter.cpp
  oversize.cpp runners.cpp waits.cpp)
target_link_libraries(flowtrain_graph PRIVATE TBB::tbb fmt::fmt Threads::Threads)
flowtrain_compile_by_folder(flowtrain_graph)
