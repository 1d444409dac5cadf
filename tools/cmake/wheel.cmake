# What pip installs. The Python package holds the program in bin/ and its plugins in lib/flowtrain/, as a prefix does.

install(TARGETS flowtrain DESTINATION flowtrain/bin)
install(TARGETS _native DESTINATION flowtrain)
# Libraries outside the system's folders, as conda's and CUDA's are, stay findable.
set_target_properties(flowtrain _native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# Apache's and NVIDIA's wheels put their libraries in these folders, beside our package.
set(neighbours pyarrow nvidia/cu13/lib nvidia/cuda_runtime/lib nvidia/cublas/lib nvidia/cuda_nvrtc/lib nvidia/cudnn/lib
  nvidia/nccl/lib)
list(TRANSFORM neighbours PREPEND $ORIGIN/../../../)
foreach(plugin flowtrain_arrow flowtrain_cuda flowtrain_cudnn flowtrain_mpi flowtrain-probe)
  if(NOT TARGET ${plugin})
    continue()
  endif()
  install(TARGETS ${plugin} DESTINATION flowtrain/lib/flowtrain)
  set_target_properties(${plugin} PROPERTIES INSTALL_RPATH "${neighbours}" INSTALL_RPATH_USE_LINK_PATH ON)
endforeach()

install(FILES README.md LICENSE DESTINATION flowtrain/share)
install(DIRECTORY docs configs DESTINATION flowtrain/share USE_SOURCE_PERMISSIONS PATTERN runs EXCLUDE)
