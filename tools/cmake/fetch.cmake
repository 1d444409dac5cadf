# Under pip, this fetches what tools/build otherwise would: Apache Arrow, and the headers of cuDNN's frontend.

function(flowtrain_fetch script lack)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH folder)
  execute_process(RESULT_VARIABLE status COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${folder}
    ${PROJECT_SOURCE_DIR}/tools/${script} ${PROJECT_BINARY_DIR})
  if(NOT status EQUAL 0)
    message(WARNING "Building without ${lack}, since tools/${script} failed")
  endif()
endfunction()

if(FLOWTRAIN_ARROW)
  flowtrain_fetch(arrow "Parquet and Arrow files")
endif()
if(FLOWTRAIN_CUDA)
  find_package(CUDAToolkit QUIET)
  if(CUDAToolkit_FOUND)
    flowtrain_fetch(cudnn-frontend cuDNN)
  endif()
endif()
