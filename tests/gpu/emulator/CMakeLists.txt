# The CUDA plugin's own sources, built for the CPU over stand-ins for NVIDIA's libraries. Nothing here is installed.

find_package(Boost REQUIRED COMPONENTS context)

add_library(sanitizer_first MODULE first.cpp)
target_link_options(sanitizer_first PRIVATE LINKER:-z,initfirst)

# The sanitizer does not know the fibers' stacks. An access that is not aligned faults on a GPU.
add_compile_options(-O1 -g1 -fsanitize=address,alignment -fno-sanitize-recover=all --param=asan-stack=0)
add_link_options(-fsanitize=address,alignment)
include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS})

add_library(emulated_device SHARED cublas.cpp memory.cpp runtime.cpp settings.cpp threads.cpp)
target_link_libraries(emulated_device PRIVATE Boost::context)
if(NCCL_INCLUDE_DIR)
  target_sources(emulated_device PRIVATE nccl.cpp)
endif()

get_target_property(sources flowtrain_cuda SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/gpu/cuda/)
set(kernels ${sources})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-Wno-unknown-pragmas;-fno-strict-aliasing")
add_library(emulated_cuda MODULE ${sources})
flowtrain_plugin(emulated_cuda ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(${PROJECT_SOURCE_DIR}/gpu/cuda/plugin.cpp
  PROPERTIES COMPILE_DEFINITIONS "${FLOWTRAIN_CODE_DEFINITIONS}")
target_include_directories(emulated_cuda BEFORE PRIVATE include)
target_link_libraries(emulated_cuda PRIVATE emulated_device ${CMAKE_DL_LIBS})

if(TARGET flowtrain_sdpa_graph)
  add_library(emulated_cudnn MODULE sdpa.cpp)
  flowtrain_plugin(emulated_cudnn ${CMAKE_CURRENT_BINARY_DIR})
  set_target_properties(emulated_cudnn PROPERTIES OUTPUT_NAME flowtrain_cudnn)
  # The frontend refers to the driver, but validating a graph never calls it.
  set_target_properties(emulated_cudnn PROPERTIES LINK_OPTIONS -fsanitize=address,alignment)
  target_link_libraries(emulated_cudnn PRIVATE flowtrain_sdpa_graph emulated_device)
  add_dependencies(emulated_cuda emulated_cudnn)
endif()

# A plugin that needs a library which it cannot find.
add_library(unloadable_cuda MODULE settings.cpp)
set_target_properties(unloadable_cuda PROPERTIES SKIP_BUILD_RPATH ON LINK_OPTIONS LINKER:--no-as-needed COMPILE_OPTIONS "")
target_link_libraries(unloadable_cuda PRIVATE emulated_device)
