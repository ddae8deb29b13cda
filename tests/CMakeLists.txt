skipgrad_require(Catch2)

add_library(skipgrad_test_main STATIC support/main.cpp)
target_link_libraries(skipgrad_test_main PUBLIC skipgrad_own Catch2::Catch2)
target_include_directories(skipgrad_test_main PUBLIC . ${PROJECT_SOURCE_DIR}/examples)
# Unoptimised code is too slow for the property tests, and more than this is too slow to compile.
target_compile_options(skipgrad_test_main PUBLIC $<$<CONFIG:Release>:-O1>)

# Most of a file's compile time is the library's, so the files are compiled in a few groups.
add_executable(skipgrad_tests)
function(skipgrad_test_group group)
  list(TRANSFORM ARGN APPEND /*_test.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  target_sources(skipgrad_tests PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endfunction()
skipgrad_test_group(ops ops)
skipgrad_test_group(engine tensor runtime kernels graph compile)
skipgrad_test_group(models nn train)
skipgrad_test_group(files io examples)
set_target_properties(skipgrad_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_link_libraries(skipgrad_tests PRIVATE skipgrad_test_main)
skipgrad_precompile(skipgrad_tests support/support.hpp)

add_test(NAME ops COMMAND skipgrad_tests [ops])
add_test(NAME units COMMAND skipgrad_tests ~[ops])
