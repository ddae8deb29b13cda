# skipgrad::compiled: the library's definitions, built once, with kernels for each instruction set. An installed package
# has this file too, and uses it if it holds no library that suits the project.

# skipgrad_add_library(NAME)  Adds a static library, which is built only if something needs it.
function(skipgrad_add_library name)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
    set(sets neon)
  else()
    set(sets sse2 avx2 avx512)
  endif()
  # These are the instructions that runtime/instructions.hpp asks the processor for.
  set(sse2_flags -march=x86-64)
  set(avx2_flags ${sse2_flags} -mavx2 -mfma)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)

  add_library(${name} STATIC EXCLUDE_FROM_ALL ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.cpp)
  target_compile_definitions(${name} PUBLIC SKIPGRAD_COMPILED PRIVATE SKIPGRAD_LIBRARY)
  target_link_libraries(${name} PUBLIC skipgrad::skipgrad)
  set(targets ${name})
  foreach(set IN LISTS sets)
    add_library(${name}_${set} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels.cpp)
    target_compile_definitions(${name}_${set} PRIVATE SKIPGRAD_COMPILED SKIPGRAD_KERNEL_UNIT=${set})
    target_compile_options(${name}_${set} PRIVATE ${${set}_flags})
    target_link_libraries(${name}_${set} PRIVATE skipgrad::skipgrad)
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:${name}_${set}>)
    list(APPEND targets ${name}_${set})
  endforeach()
  foreach(target IN LISTS targets)
    # It is optimised whatever the build type, so a debug build of a model still trains at full speed. Link-time
    # optimisation could move wide instructions out of their unit.
    target_compile_options(${target} PRIVATE -O2)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF
                                               UNITY_BUILD OFF CXX_EXTENSIONS OFF)
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  endforeach()
endfunction()
