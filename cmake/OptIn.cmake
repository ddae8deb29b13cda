# Targets for the two opt-in headers. Each exists if its dependency is installed.

function(skipgrad_add_opt_in name dependency)
  if(TARGET ${dependency} AND NOT TARGET skipgrad::${name})
    add_library(skipgrad::${name} INTERFACE IMPORTED GLOBAL)
    target_link_libraries(skipgrad::${name} INTERFACE skipgrad::skipgrad ${dependency})
  endif()
endfunction()

find_package(nlohmann_json QUIET)
skipgrad_add_opt_in(io nlohmann_json::nlohmann_json)
find_package(MPI QUIET COMPONENTS CXX)
# FindMPI defines its target even when it finds nothing.
if(MPI_CXX_FOUND)
  skipgrad_add_opt_in(mpi MPI::MPI_CXX)
endif()
