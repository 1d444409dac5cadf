# The Python package. In a build folder it is put together in python/flowtrain, where the tests import it.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS NB_DOMAIN flowtrain native.cpp)
target_compile_options(nanobind-static PRIVATE -w) # Its own sources are not written for our warnings.
target_link_libraries(_native PRIVATE flowtrain_nodes)
# Another module in the process may have its own copies of the templates that our libraries hold.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/flowtrain)
foreach(file __init__.py __main__.py batches.py errors.py)
  configure_file(flowtrain/${file} flowtrain/${file} COPYONLY)
endforeach()
file(CREATE_LINK ../../bin ${CMAKE_CURRENT_BINARY_DIR}/flowtrain/bin SYMBOLIC)
file(CREATE_LINK ../../lib ${CMAKE_CURRENT_BINARY_DIR}/flowtrain/lib SYMBOLIC)
