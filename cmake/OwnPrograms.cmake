# How the project's own tests, examples and benchmarks are built.

set(SKIPGRAD_ARCH native CACHE STRING "The -march of the project's own programs")
option(SKIPGRAD_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(SKIPGRAD_CCACHE ccache)
if(SKIPGRAD_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these two allowances ccache gives up on a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${SKIPGRAD_CCACHE})
endif()

skipgrad_require(nlohmann_json)
add_library(skipgrad_own INTERFACE)
target_link_libraries(skipgrad_own INTERFACE skipgrad nlohmann_json::nlohmann_json)
set(skipgrad_warnings -Wall -Wextra -Wpedantic $<$<BOOL:${SKIPGRAD_WERROR}>:-Werror>)
target_compile_options(skipgrad_own INTERFACE -march=${SKIPGRAD_ARCH} ${skipgrad_warnings})

function(skipgrad_precompile target)
  target_precompile_headers(${target} PRIVATE ${ARGN})
  # A precompiled header loses the pragmas that silence GCC 12's false alarms about its own AVX-512 header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
endfunction()
