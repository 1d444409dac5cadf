# Open MPI, as a plugin in lib/flowtrain that is loaded only under a launcher.

add_library(flowtrain_mpi MODULE mpi_machines.cpp watch.cpp)
flowtrain_plugin(flowtrain_mpi ${FLOWTRAIN_PLUGIN_DIR})
target_compile_definitions(flowtrain_mpi PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(flowtrain_mpi PRIVATE PkgConfig::mpi Threads::Threads)
