# For an installed package: whether its prebuilt library suits the project.

include("${CMAKE_CURRENT_LIST_DIR}/Fingerprint.cmake")

# skipgrad_links_with(VARIABLE LIBRARY HEADERS)  The linker knows best: it finds the functions of tensor/link_check.hpp
# only in a library for this processor, from these very headers, and with this standard library.
function(skipgrad_links_with variable library headers)
  skipgrad_fingerprint(hash "${headers}/skipgrad")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/skipgrad_prebuilt")
  file(WRITE "${folder}/probe.cpp" "#include <skipgrad/tensor/link_check.hpp>\nint main() {}\n")
  get_directory_property(definitions COMPILE_DEFINITIONS)
  get_directory_property(options COMPILE_OPTIONS)
  list(TRANSFORM definitions PREPEND -D)
  list(APPEND options ${definitions})
  list(FILTER options INCLUDE REGEX "^(-D_GLIBCXX_[A-Z0-9_=]+|-stdlib=[a-z+]+)$")
  set(CMAKE_TRY_COMPILE_TARGET_TYPE EXECUTABLE)
  set(CMAKE_TRY_COMPILE_CONFIGURATION "${CMAKE_BUILD_TYPE}")
  try_compile(skipgrad_probe_links "${folder}" "${folder}/probe.cpp" CXX_STANDARD 20
              CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${headers}" COMPILE_DEFINITIONS ${options} -DSKIPGRAD_FINGERPRINT=${hash}
              LINK_LIBRARIES "${library}" Threads::Threads)
  set(${variable} ${skipgrad_probe_links} PARENT_SCOPE)
endfunction()
