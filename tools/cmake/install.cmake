# What `cmake --install` and `cpack` put where. The folders are fixed, since the program finds its plugins in
# ../lib/flowtrain from its own place. The components are program, dev, arrow and cuda.

set(programs flowtrain)
install(TARGETS flowtrain DESTINATION bin COMPONENT program)
foreach(plugin flowtrain_mpi flowtrain_cuda flowtrain_cudnn flowtrain-probe)
  if(TARGET ${plugin})
    set(component cuda)
    if(plugin STREQUAL "flowtrain_mpi")
      set(component program)
    endif()
    install(TARGETS ${plugin} DESTINATION lib/flowtrain COMPONENT ${component})
    list(APPEND programs ${plugin})
  endif()
endforeach()
if(TARGET flowtrain_arrow)
  install(TARGETS flowtrain_arrow DESTINATION lib/flowtrain COMPONENT arrow)
  if(FLOWTRAIN_ARROW_LIBRARIES)
    install(FILES ${FLOWTRAIN_ARROW_LIBRARIES} DESTINATION lib/flowtrain COMPONENT arrow)
    install(DIRECTORY ${FLOWTRAIN_ARROW_FOLDER}/licenses/ DESTINATION share/doc/flowtrain-arrow COMPONENT arrow)
  else()
    list(APPEND programs flowtrain_arrow)
  endif()
endif()
# Libraries outside the system's folders, as conda's and CUDA's are, stay findable.
set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

function(flowtrain_help_file form path)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  cmake_path(GET path PARENT_PATH destination)
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:flowtrain>\" completion ${form} OUTPUT_FILE \"${file}\"
                                COMMAND_ERROR_IS_FATAL ANY)" COMPONENT program)
  install(FILES ${file} DESTINATION share/${destination} COMPONENT program)
endfunction()
flowtrain_help_file(bash bash-completion/completions/flowtrain)
flowtrain_help_file(zsh zsh/vendor-completions/_flowtrain)
flowtrain_help_file(fish fish/vendor_completions.d/flowtrain.fish)
flowtrain_help_file(man man/man1/flowtrain.1)
install(FILES README.md LICENSE DESTINATION share/doc/flowtrain COMPONENT program)
install(DIRECTORY docs configs DESTINATION share/doc/flowtrain USE_SOURCE_PERMISSIONS COMPONENT program PATTERN runs EXCLUDE)

# The public headers are copied under flowtrain/, so that none can be taken for a header of the user's.
foreach(header nodes/library/runner.h nodes/library/batch_reader.h graph/buffer.h graph/condition.h graph/cores.h graph/drawing.h
               graph/graph.h graph/meter.h graph/node.h graph/ports.h graph/profile.h graph/stages.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX REPLACE "#include \"(nodes/library/)?" "#include \"flowtrain/" text "${text}")
  string(REPLACE nodes/library/ "" name ${header})
  file(CONFIGURE OUTPUT include/flowtrain/${name} CONTENT "@text@" @ONLY)
  cmake_path(GET name PARENT_PATH folder)
  install(FILES ${PROJECT_BINARY_DIR}/include/flowtrain/${name} DESTINATION include/flowtrain/${folder} COMPONENT dev)
endforeach()

foreach(library graph gpu nodes)
  set_target_properties(flowtrain_${library} PROPERTIES EXPORT_NAME ${library})
  target_compile_features(flowtrain_${library} INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
endforeach()
target_compile_definitions(flowtrain_nodes INTERFACE $<INSTALL_INTERFACE:FLOWTRAIN_PLUGINS="$<INSTALL_PREFIX>/lib/flowtrain">)
install(TARGETS flowtrain_graph flowtrain_gpu flowtrain_nodes EXPORT flowtrain
  ARCHIVE DESTINATION lib COMPONENT dev INCLUDES DESTINATION include)
install(EXPORT flowtrain NAMESPACE flowtrain:: FILE targets.cmake DESTINATION lib/cmake/flowtrain COMPONENT dev)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(flowtrain-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES tools/packaging/flowtrain-config.cmake tools/cmake/dependencies.cmake
  ${PROJECT_BINARY_DIR}/flowtrain-config-version.cmake DESTINATION lib/cmake/flowtrain COMPONENT dev)

include(tools/packaging/debian.cmake)
