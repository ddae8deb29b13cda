# How the project's own tests, examples and benchmarks are built.

# The benchmarks show what the headers can do with -march=native.
option(SKIPGRAD_HEADER_ONLY "Build the project's own programs without skipgrad::compiled" ${SKIPGRAD_BENCHMARKS})
set(SKIPGRAD_ARCH native CACHE STRING "The -march of the project's own header-only programs")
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
target_compile_options(skipgrad_own INTERFACE ${skipgrad_warnings})
if(SKIPGRAD_HEADER_ONLY)
  target_compile_options(skipgrad_own INTERFACE -march=${SKIPGRAD_ARCH})
else()
  target_link_libraries(skipgrad_own INTERFACE skipgrad_compiled)
endif()

function(skipgrad_precompile target)
  target_precompile_headers(${target} PRIVATE ${ARGN})
  # A precompiled header loses the pragmas that silence GCC 12's false alarms about its own AVX-512 header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
endfunction()
