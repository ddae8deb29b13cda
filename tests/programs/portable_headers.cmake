# Gives a cross-compiled build its header-only dependencies from the folder PORTABLE_HEADERS.
foreach(target Eigen3::Eigen xsimd nlohmann_json::nlohmann_json Catch2::Catch2 date::date FastFloat::fast_float
               skipgrad_rapidjson skipgrad_protozero)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${PORTABLE_HEADERS})
endforeach()
set(CMAKE_DISABLE_FIND_PACKAGE_nlohmann_json ON)
