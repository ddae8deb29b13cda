cmake_minimum_required(VERSION 3.21)
project(skipgrad VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Autodiff for sequence models on the CPU: write the padded batch, pay only for the live data")

option(SKIPGRAD_TESTS "Build the tests" OFF)
option(SKIPGRAD_EXAMPLES "Build the examples" OFF)
option(SKIPGRAD_BENCHMARKS "Build the benchmarks" OFF)
option(SKIPGRAD_INSTALL "Add the install and package rules" ${PROJECT_IS_TOP_LEVEL})

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
skipgrad_require(Eigen3)
skipgrad_require(xsimd)
find_package(Threads REQUIRED)

add_library(skipgrad INTERFACE)
add_library(skipgrad::skipgrad ALIAS skipgrad)
target_include_directories(skipgrad INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(skipgrad INTERFACE cxx_std_20)
target_link_libraries(skipgrad INTERFACE Threads::Threads)
# GCC on Windows may misalign a vector on the stack (its bug 54412).
target_compile_options(skipgrad INTERFACE "$<$<AND:$<PLATFORM_ID:Windows>,$<CXX_COMPILER_ID:GNU>>:-Wa,-muse-unaligned-vector-move>"
                                          "$<$<PLATFORM_ID:Emscripten>:-msimd128;-msse2;-fwasm-exceptions>")
target_link_options(skipgrad INTERFACE "$<$<PLATFORM_ID:Emscripten>:-fwasm-exceptions;-sALLOW_MEMORY_GROWTH;-sSTACK_SIZE=1MB>")
# Only the headers: a parent project cannot see these targets, and Debian's xsimd names xtl, which it does not need.
foreach(dependency Eigen3::Eigen xsimd)
  get_target_property(headers ${dependency} INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(skipgrad SYSTEM INTERFACE "$<BUILD_INTERFACE:${headers}>")
endforeach()

# The same, for the vector instructions of the machine that compiles.
add_library(skipgrad_native INTERFACE)
add_library(skipgrad::native ALIAS skipgrad_native)
target_link_libraries(skipgrad_native INTERFACE skipgrad)
target_compile_options(skipgrad_native INTERFACE -march=native)

include(cmake/OptIn.cmake)

if(SKIPGRAD_TESTS OR SKIPGRAD_EXAMPLES OR SKIPGRAD_BENCHMARKS)
  include(cmake/OwnPrograms.cmake)
endif()

include(cmake/Compiled.cmake)
skipgrad_add_library(skipgrad_compiled ${PROJECT_SOURCE_DIR}/src)
add_library(skipgrad::compiled ALIAS skipgrad_compiled)
set_target_properties(skipgrad_compiled PROPERTIES OUTPUT_NAME skipgrad)
if(PROJECT_IS_TOP_LEVEL AND NOT SKIPGRAD_HEADER_ONLY)
  set_target_properties(skipgrad_compiled PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()

include(cmake/Export.cmake)
if(SKIPGRAD_INSTALL)
  include(cmake/Install.cmake)
endif()
if(SKIPGRAD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SKIPGRAD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(SKIPGRAD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
