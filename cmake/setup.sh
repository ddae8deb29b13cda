# shellcheck shell=bash
# The set-up that the project's scripts share. They keep to Bash 3.2, where an empty array counts as unset.
# It logs to standard error and never changes directory.
#
#   SKIPGRAD_BUILD_DIR    where to build; .build in the checkout by default
#   SKIPGRAD_CMAKE_FLAGS  more flags for CMake, separated by spaces

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_root=${SKIPGRAD_BUILD_DIR:-$root/.build}
build_needs=(cmake:cmake "${CXX:-c++}:g++" ninja:ninja-build ccache:ccache eigen3/Eigen/Core:libeigen3-dev
  xsimd/xsimd.hpp:libxsimd-dev nlohmann/json.hpp:nlohmann-json3-dev zlib.h:zlib1g-dev date/date.h:libhowardhinnant-date-dev
  rapidjson/rapidjson.h:rapidjson-dev fast_float/fast_float.h:libfast-float-dev zip.h:libzip-dev
  protozero/pbf_writer.hpp:libprotozero-dev)
# shellcheck disable=SC2034
libcxx_needs=(../lib/llvm-16/include/c++/v1/span:libc++-16-dev ../lib/llvm-16/include/c++/v1/cxxabi.h:libc++abi-16-dev)
# shellcheck disable=SC2034
sanitizer_needs=('../lib/llvm-16/lib/clang/16/lib/linux/libclang_rt.asan-*.a:libclang-rt-16-dev')
# shellcheck disable=SC2034
windows_needs=(x86_64-w64-mingw32-g++-posix:g++-mingw-w64-x86-64-posix wine:wine ../lib/wine/wine64:wine64
  ../x86_64-w64-mingw32/include/zlib.h:libz-mingw-w64-dev)
# shellcheck disable=SC2034
site_needs=(mkdocs:mkdocs ../share/mkdocs/themes/material/base.html:mkdocs-material)
cores=$(getconf _NPROCESSORS_ONLN)
if command -v nproc >/dev/null; then cores=$(nproc); fi # it also heeds the affinity

# A name with a dot or slash in it is a header; any other is a command.
have() {
  case $1 in
    *.* | */*) compgen -G "/usr/include/$1" >/dev/null || compgen -G "/usr/local/include/$1" >/dev/null ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

# need NAME:PACKAGE...  Installs Debian's package for each name that is missing, if that is possible without asking.
need() {
  local pair missing=() as_root=(env)
  for pair in "$@"; do
    have "${pair%%:*}" || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" -eq 0 ] || as_root=(sudo -n)
  if have apt-get && "${as_root[@]}" true 2>/dev/null; then
    echo "skipgrad: installing Debian's ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
      </dev/null >&2 && return 0
  fi
  echo "skipgrad: cannot install ${missing[*]}; CMake will look for the libraries elsewhere, or fetch them" >&2
}

# need_mpi PART  MPI is optional, so a part that was configured without it is configured again.
need_mpi() {
  need mpicxx:libopenmpi-dev mpirun:openmpi-bin
  if ! have mpicxx || ! have mpirun; then
    echo "skipgrad: going on without MPI" >&2
  elif grep -qsE '(MPI_CXX_COMPILER|MPIEXEC_EXECUTABLE)-NOTFOUND' "$build_root/$1/CMakeCache.txt"; then
    rm -f "$build_root/$1/configured-with"
  fi
}

# build PART TARGET...  Builds some targets of tests, examples or benchmarks into $build_root/PART.
build() {
  local part=$1 flags stamp wanted
  local folder=$build_root/$part
  shift
  read -ra flags <<<"${SKIPGRAD_CMAKE_FLAGS:-}"
  stamp=$folder/configured-with
  wanted="$root ${flags[*]:-}"
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    need "${build_needs[@]}"
    case $part in
      tests) need 'catch2/catch*.hpp:catch2' ;;
      examples) need CLI/CLI.hpp:libcli11-dev ;;
      benchmarks) need benchmark/benchmark.h:libbenchmark-dev ;;
    esac
    if ! have cmake; then
      echo "skipgrad: install CMake 3.21 or later and a C++20 compiler, then run this again" >&2
      return 1
    fi
    if have ninja; then flags=(-G Ninja ${flags[@]+"${flags[@]}"}); fi
    rm -f "$folder/CMakeCache.txt"
    cmake -S "$root" -B "$folder" --log-level=NOTICE -DCMAKE_BUILD_TYPE=Release "-DSKIPGRAD_$(tr "[:lower:]" "[:upper:]" <<<"$part")=ON" \
      ${flags[@]+"${flags[@]}"} >&2
    echo "$wanted" >"$stamp"
  fi
  [ $# -eq 0 ] || cmake --build "$folder" --parallel "$cores" --target "$@" >&2
}

# conda_environment NAME PACKAGE...  Prints the folder of an environment from conda-forge, which it makes if need be.
conda_environment() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/skipgrad-peers/$1
  if [ ! -d "$folder/conda-meta" ]; then
    have micromamba || { echo "skipgrad: this needs micromamba, to install ${*:2}" >&2 && return 1; }
    micromamba create -qy -p "$folder" -c conda-forge "${@:2}" >&2 || return 1
  fi
  echo "$folder"
}

torch_python() { echo "$(conda_environment torch pytorch-cpu numpy safetensors packaging)/bin/python"; }
onnx_python() { echo "$(conda_environment onnx python=3.12 onnxruntime onnx numpy pytorch-cpu transformers)/bin/python"; }

# readme_program  Prints the README's first program.
readme_program() { awk '/^```cpp/ { inside = 1; next } /^```/ && inside { exit } inside' "$root/README.md"; }
