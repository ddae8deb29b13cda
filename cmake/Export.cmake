# A project that links our targets can export its own only if ours are in export sets too, even if they are not
# installed with it.

set(config_folder ${CMAKE_INSTALL_DATADIR}/cmake/skipgrad)
set(never COMPONENT skipgrad_names EXCLUDE_FROM_ALL)
set(if_wanted "")
if(NOT SKIPGRAD_INSTALL)
  set(if_wanted ${never})
endif()

set_target_properties(skipgrad_native PROPERTIES EXPORT_NAME native)
install(TARGETS skipgrad skipgrad_native EXPORT skipgradTargets)
install(EXPORT skipgradTargets NAMESPACE skipgrad:: DESTINATION ${config_folder} ${if_wanted})

# This set only gives the library its name. The package makes that target itself, as it may have to build it.
set_target_properties(skipgrad_compiled PROPERTIES EXPORT_NAME compiled)
install(TARGETS skipgrad_compiled EXPORT skipgradCompiled ARCHIVE ${never})
install(EXPORT skipgradCompiled NAMESPACE skipgrad:: DESTINATION ${config_folder} ${never})

export(TARGETS skipgrad skipgrad_native skipgrad_compiled NAMESPACE skipgrad:: FILE skipgradBuildTargets.cmake)
