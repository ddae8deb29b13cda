# Install rules, the CMake and pkg-config descriptions, and the CPack archive. All are relocatable.

include(CMakePackageConfigHelpers)

# The installed headers and the library each get the hash of the headers as they are at that moment.
set(fingerprint ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/include/skipgrad)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.hpp)
add_custom_command(OUTPUT installed.cpp DEPENDS ${headers} src/installed.cpp VERBATIM
                   COMMAND ${fingerprint} -DTEMPLATE=${PROJECT_SOURCE_DIR}/src/installed.cpp -DOUTPUT=installed.cpp
                           -P ${PROJECT_SOURCE_DIR}/cmake/Fingerprint.cmake)
target_sources(skipgrad_compiled PRIVATE ${PROJECT_BINARY_DIR}/installed.cpp)
install(DIRECTORY include/ TYPE INCLUDE PATTERN fingerprint.hpp EXCLUDE)
list(JOIN fingerprint "\" \"" command)
install(CODE "execute_process(COMMAND \"${command}\"
  \"-DTEMPLATE=${PROJECT_SOURCE_DIR}/include/skipgrad/tensor/fingerprint.hpp\"
  \"-DOUTPUT=${PROJECT_BINARY_DIR}/fingerprint.hpp\" -P \"${PROJECT_SOURCE_DIR}/cmake/Fingerprint.cmake\"
  COMMAND_ERROR_IS_FATAL ANY)
  set(ENV{CMAKE_INSTALL_ALWAYS} 1) # two files of one second would pass for the same")
install(FILES ${PROJECT_BINARY_DIR}/fingerprint.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/skipgrad/tensor)
install(CODE "unset(ENV{CMAKE_INSTALL_ALWAYS})")

install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC FILES_MATCHING PATTERN *.md PATTERN *.svg)

# A dependency that had to be fetched is not on the machine, so its headers are installed beside ours.
set(pkg_config_requires eigen3)
if(skipgrad_fetched_Eigen3)
  install(DIRECTORY ${skipgrad_fetched_Eigen3}/Eigen TYPE INCLUDE)
  install(DIRECTORY ${skipgrad_fetched_Eigen3}/unsupported/Eigen DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/unsupported)
  set(pkg_config_requires "")
endif()
if(skipgrad_fetched_xsimd)
  install(DIRECTORY ${skipgrad_fetched_xsimd}/xsimd TYPE INCLUDE)
else()
  string(APPEND pkg_config_requires " xsimd")
endif()

configure_package_config_file(cmake/skipgradConfig.cmake.in skipgradConfig.cmake INSTALL_DESTINATION ${config_folder})
# A program written for one release works with every later one.
write_basic_package_version_file(skipgradConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/skipgradConfig.cmake ${PROJECT_BINARY_DIR}/skipgradConfigVersion.cmake
              cmake/OptIn.cmake cmake/Compiled.cmake cmake/Fingerprint.cmake cmake/Prebuilt.cmake
        DESTINATION ${config_folder})
install(FILES src/library.cpp src/kernels.cpp DESTINATION ${config_folder}/src)

file(RELATIVE_PATH headers_from_pkg_config ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/skipgrad.pc.in skipgrad.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/skipgrad.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

# The library and its pkg-config file are installed if it has been built.
file(RELATIVE_PATH library_from_pkg_config ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
configure_file(cmake/skipgrad-compiled.pc.in skipgrad-compiled.pc.ready @ONLY)
add_custom_command(TARGET skipgrad_compiled POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy
                   ${PROJECT_BINARY_DIR}/skipgrad-compiled.pc.ready ${PROJECT_BINARY_DIR}/skipgrad-compiled.pc)
install(FILES $<TARGET_FILE:skipgrad_compiled> TYPE LIB OPTIONAL)
install(FILES ${PROJECT_BINARY_DIR}/skipgrad-compiled.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig OPTIONAL)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME skipgrad-${PROJECT_VERSION})
  include(CPack)
endif()
