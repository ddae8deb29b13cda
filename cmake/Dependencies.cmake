# skipgrad_require(NAME) finds an installed dependency, or else fetches a pinned release.

include(FetchContent)

# name: target; oldest version that works; repository; tag to fetch
set(skipgrad_dependency_Eigen3 Eigen3::Eigen 3.4 https://gitlab.com/libeigen/eigen.git 3.4.0)
set(skipgrad_dependency_xsimd xsimd 8.1 https://github.com/xtensor-stack/xsimd.git 13.0.0)
set(skipgrad_dependency_nlohmann_json nlohmann_json::nlohmann_json 3.11 https://github.com/nlohmann/json.git v3.11.3)
set(skipgrad_dependency_ZLIB ZLIB::ZLIB 1.2 https://github.com/madler/zlib.git v1.3.1)
set(skipgrad_dependency_Catch2 Catch2::Catch2 2.13 https://github.com/catchorg/Catch2.git v2.13.10)
set(skipgrad_dependency_benchmark benchmark::benchmark 1.7 https://github.com/google/benchmark.git v1.8.3)
set(skipgrad_dependency_CLI11 CLI11::CLI11 2.1 https://github.com/CLIUtils/CLI11.git v2.4.2)

function(skipgrad_require name)
  set(row ${skipgrad_dependency_${name}})
  list(POP_FRONT row target oldest repository tag)
  if(TARGET ${target})
    return()
  endif()

  # A version given to find_package would also reject every later major version.
  find_package(${name} QUIET)
  if(${name}_FOUND)
    if(${name}_VERSION AND ${name}_VERSION VERSION_LESS oldest)
      message(FATAL_ERROR "skipgrad needs ${name} ${oldest} or later, but found ${${name}_VERSION} in ${${name}_DIR}. "
                          "Pass -DCMAKE_DISABLE_FIND_PACKAGE_${name}=ON to fetch ${tag} instead.")
    endif()
    return()
  endif()

  message(NOTICE "skipgrad: ${name} is not installed; fetching ${tag} from ${repository}")
  if(name MATCHES "^(Eigen3|xsimd)$")
    # Only their headers are needed, and Eigen's own build would add its tests and install rules to ours.
    FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR no-build)
    FetchContent_MakeAvailable(${name})
    string(TOLOWER ${name} lower)
    set(headers ${${lower}_SOURCE_DIR})
    if(name STREQUAL xsimd)
      string(APPEND headers /include)
    endif()
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${headers})
    set(skipgrad_fetched_${name} ${headers} PARENT_SCOPE)
  else()
    set(BENCHMARK_ENABLE_TESTING OFF)
    set(BENCHMARK_ENABLE_INSTALL OFF)
    set(ZLIB_BUILD_EXAMPLES OFF CACHE BOOL "")
    FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON)
    FetchContent_MakeAvailable(${name})
    if(name STREQUAL ZLIB)
      add_library(${target} ALIAS zlibstatic)
    endif()
  endif()
endfunction()
