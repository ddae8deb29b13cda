# skipgrad::compiled: the library's definitions, built once, with kernels for each instruction set. An installed package
# has this file too, and uses it if it holds no library that suits the project.

# skipgrad_compiles_for(VARIABLE MACRO)  Whether the compiler, with the project's target and flags, defines a macro.
function(skipgrad_compiles_for variable macro)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/skipgrad_target")
  file(WRITE "${folder}/probe.cpp" "#if !defined(${macro})\n#error\n#endif\nint probe;\n")
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(skipgrad_probe_compiles "${folder}" "${folder}/probe.cpp")
  set(${variable} ${skipgrad_probe_compiles} PARENT_SCOPE)
endfunction()

# skipgrad_add_library(NAME SOURCES)  Adds a static library of the units in the folder SOURCES. It is built only if
# something needs it.
function(skipgrad_add_library name sources)
  skipgrad_compiles_for(is_x86 __x86_64__)
  skipgrad_compiles_for(is_arm __aarch64__)
  list(LENGTH CMAKE_OSX_ARCHITECTURES slices)
  set(is_universal OFF)
  if(APPLE AND slices GREATER 1)
    set(is_universal ON)
  endif()

  if(is_x86 OR is_universal)
    set(sets sse2 avx2 avx512)
    # These are the instructions that runtime/instructions.hpp asks the processor for.
    set(sse2_flags -march=x86-64)
    set(avx2_flags ${sse2_flags} -mavx2 -mfma)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
  elseif(is_arm)
    set(sets neon)
  else() # WebAssembly, whose vectors pass for SSE2
    set(sets sse2)
  endif()
  if(is_universal) # each unit is compiled for both slices, and is empty in the other one
    foreach(set IN LISTS sets)
      list(TRANSFORM ${set}_flags PREPEND "SHELL:-Xarch_x86_64 ")
    endforeach()
    list(APPEND sets neon)
  endif()

  add_library(${name} STATIC EXCLUDE_FROM_ALL ${sources}/library.cpp)
  target_compile_definitions(${name} PUBLIC SKIPGRAD_COMPILED PRIVATE SKIPGRAD_LIBRARY)
  target_link_libraries(${name} PUBLIC skipgrad::skipgrad)
  set(targets ${name})
  foreach(set IN LISTS sets)
    add_library(${name}_${set} OBJECT EXCLUDE_FROM_ALL ${sources}/kernels.cpp)
    target_compile_definitions(${name}_${set} PRIVATE SKIPGRAD_COMPILED SKIPGRAD_KERNEL_UNIT=${set}
                                                      SKIPGRAD_UNIT_IS_FOR_ARM=$<STREQUAL:${set},neon>)
    # A function of the standard library that was not inlined would be shared, with its wide instructions.
    target_compile_options(${name}_${set} PRIVATE ${${set}_flags} $<IF:$<CXX_COMPILER_ID:GNU>,-finline,-finline-functions>)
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
