skipgrad_require(benchmark)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(skipgrad_benchmarks ${sources})
target_link_libraries(skipgrad_benchmarks PRIVATE skipgrad_own benchmark::benchmark benchmark::benchmark_main)
# Most of each file's compile time is the library's, so they are compiled as one.
set_target_properties(skipgrad_benchmarks PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
