skipgrad_require(benchmark)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(skipgrad_benchmarks ${sources})
target_link_libraries(skipgrad_benchmarks PRIVATE skipgrad_own benchmark::benchmark benchmark::benchmark_main)
# Most of each file's compile time is the library's, so they are compiled as one.
set_target_properties(skipgrad_benchmarks PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# These take other people's models from files, so the scripts in compare/ run them.
if(TARGET skipgrad::onnx AND TARGET skipgrad::npz)
  file(GLOB programs CONFIGURE_DEPENDS pretrained/*.cpp)
  foreach(program IN LISTS programs)
    cmake_path(GET program STEM name)
    add_executable(${name} EXCLUDE_FROM_ALL ${program})
    target_link_libraries(${name} PRIVATE skipgrad_compiled nlohmann_json::nlohmann_json skipgrad::onnx skipgrad::npz)
    target_compile_options(${name} PRIVATE ${skipgrad_warnings})
  endforeach()
endif()
