# The hash that ties a prebuilt library to the headers that it was built from: see tensor/link_check.hpp. Run as a
# script, this writes TEMPLATE to OUTPUT, with the hash of the headers in FOLDER for its placeholder.

# skipgrad_fingerprint(VARIABLE FOLDER)
function(skipgrad_fingerprint variable folder)
  file(GLOB_RECURSE headers RELATIVE "${folder}" "${folder}/*.hpp")
  list(REMOVE_ITEM headers tensor/fingerprint.hpp)
  set(hashes "")
  foreach(header IN LISTS headers)
    file(SHA1 "${folder}/${header}" hash)
    string(APPEND hashes ${hash})
  endforeach()
  string(SHA1 hash "${hashes}")
  string(SUBSTRING ${hash} 0 12 hash)
  set(${variable} ${hash} PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  skipgrad_fingerprint(hash "${FOLDER}")
  file(READ "${TEMPLATE}" text)
  string(REPLACE checkout ${hash} text "${text}")
  file(WRITE "${OUTPUT}" "${text}")
endif()
