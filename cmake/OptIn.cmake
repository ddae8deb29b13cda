# Targets for the opt-in headers. Each exists if its dependency is installed.

function(skipgrad_add_opt_in name dependency)
  if(TARGET ${dependency} AND NOT TARGET skipgrad::${name})
    add_library(skipgrad::${name} INTERFACE IMPORTED GLOBAL)
    target_link_libraries(skipgrad::${name} INTERFACE skipgrad::skipgrad ${dependency})
  endif()
endfunction()

find_package(nlohmann_json QUIET)
skipgrad_add_opt_in(io nlohmann_json::nlohmann_json)

# libzip's own package refuses to load without its command-line tools.
find_library(SKIPGRAD_ZIP_LIBRARY zip)
find_path(SKIPGRAD_ZIP_HEADERS zip.h)
if(SKIPGRAD_ZIP_LIBRARY AND SKIPGRAD_ZIP_HEADERS AND NOT TARGET skipgrad_zip)
  add_library(skipgrad_zip UNKNOWN IMPORTED GLOBAL)
  set_target_properties(skipgrad_zip PROPERTIES IMPORTED_LOCATION "${SKIPGRAD_ZIP_LIBRARY}"
                                                INTERFACE_INCLUDE_DIRECTORIES "${SKIPGRAD_ZIP_HEADERS}")
endif()
skipgrad_add_opt_in(npz skipgrad_zip)

# protozero is headers alone, and has no CMake package.
find_path(SKIPGRAD_PROTOZERO_HEADERS protozero/pbf_writer.hpp)
if(SKIPGRAD_PROTOZERO_HEADERS AND NOT TARGET skipgrad_protozero)
  add_library(skipgrad_protozero INTERFACE IMPORTED GLOBAL)
  target_include_directories(skipgrad_protozero INTERFACE "${SKIPGRAD_PROTOZERO_HEADERS}")
endif()
skipgrad_add_opt_in(tensorboard skipgrad_protozero)
skipgrad_add_opt_in(onnx skipgrad_protozero)

# Even when it is told to be quiet, FindMPI reports on its search.
set(skipgrad_log_level "${CMAKE_MESSAGE_LOG_LEVEL}")
set(CMAKE_MESSAGE_LOG_LEVEL NOTICE)
find_package(MPI QUIET COMPONENTS CXX)
set(CMAKE_MESSAGE_LOG_LEVEL "${skipgrad_log_level}")
# FindMPI defines its target even when it finds nothing.
if(MPI_CXX_FOUND)
  skipgrad_add_opt_in(mpi MPI::MPI_CXX)
endif()
