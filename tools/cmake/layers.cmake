# Fails the build where a file includes a header that its folder may not depend on.
# Included, it adds that step. Run with `cmake -DROOT=FOLDER -P`, it is that step.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  add_custom_target(flowtrain_layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_LIST_FILE})
  add_dependencies(flowtrain flowtrain_layers)
  return()
endif()
cmake_minimum_required(VERSION 3.25)

# check(GLOB FOLDER ALLOWED...): the folder's files may include only headers whose paths begin as one of ALLOWED does.
# GLOB is GLOB_RECURSE to take in the folders inside it.
function(check glob folder)
  list(JOIN ARGN "|" allowed)
  file(${glob} files RELATIVE ${ROOT} ${ROOT}/${folder}/*.h ${ROOT}/${folder}/*.cpp ${ROOT}/${folder}/*.cu*)
  foreach(file IN LISTS files)
    file(STRINGS ${ROOT}/${file} lines REGEX "^#include \"(graph|gpu|nodes|tools|tests)/")
    list(FILTER lines EXCLUDE REGEX "\"(${allowed})")
    foreach(line IN LISTS lines)
      message(SEND_ERROR "${file}: ${line}\n  ${folder}/ may not depend on that. Move the code down, or pass it in from above.")
    endforeach()
    file(STRINGS ${ROOT}/${file} unchecked REGEX "^#include <nlohmann/json.hpp>")
    if(unchecked AND NOT file STREQUAL nodes/common/json.h)
      message(SEND_ERROR "${file}: ${unchecked}\n  Include nodes/common/json.h, which checks numbers as they are read.")
    endif()
  endforeach()
endfunction()

# check_levels(PARENT BELOW LEVEL...): each level is a folder of the parent, and may include itself, the levels before
# it, and the list BELOW. A folder that is no level is an error.
function(check_levels parent below)
  foreach(level IN LISTS ARGN)
    list(APPEND below ${parent}/${level}/)
    check(GLOB_RECURSE ${parent}/${level} ${below})
  endforeach()
  file(GLOB entries RELATIVE ${ROOT}/${parent} ${ROOT}/${parent}/*/*.h ${ROOT}/${parent}/*/*.cpp)
  list(JOIN ARGN "|" levels)
  list(FILTER entries EXCLUDE REGEX "^(${levels})/")
  foreach(entry IN LISTS entries)
    message(SEND_ERROR "${parent}/${entry} is in a folder with no level.\n  Add that to tools/cmake/layers.cmake.")
  endforeach()
endfunction()

check(GLOB_RECURSE graph graph/)
set(top_of_gpu "gpu/[^/]*$")
check(GLOB gpu ${top_of_gpu})
check_levels(gpu ${top_of_gpu} tape collective cpu cuda ops optim models objectives search replica check devices)
check_levels(nodes "graph/;gpu/" common corpus curriculum vocabulary batching scoring replicas inference store profile pipe
  training formats job wiring commands library)
check(GLOB_RECURSE tools graph/ gpu/ nodes/ tools/)
check(GLOB python nodes/library/ nodes/common/errors.h)
