# shellcheck shell=bash
# Installs the tools that Debian 12 lacks in $ROWFOLD_CACHE, and adds them to the environment.

GCC_VERSION=16
CMAKE_VERSION=4.4
PYTHON_VERSION=$(<"$ROOT/.python-version")

# install_cached DIRECTORY INSTALLER [ARGUMENT...]
# Runs `INSTALLER DIRECTORY ARGUMENT...`, unless DIRECTORY contains a complete installation with the same
# arguments. A lock serializes concurrent callers. The stamp file is written last, so an interrupted
# installation is repeated.
install_cached() (
  local directory=$1 stamp_file=$1/.installed
  mkdir -p "$ROWFOLD_CACHE"
  exec 9>"$directory.lock"
  flock 9
  [[ -f $stamp_file && $(<"$stamp_file") == "${*:3}" ]] && return
  rm -rf "$directory"
  "$2" "$directory" "${@:3}" >&2
  printf '%s\n' "${*:3}" >"$stamp_file"
)

# create_conda_environment PREFIX MICROMAMBA_ARGUMENT...
create_conda_environment() {
  command -v micromamba >/dev/null ||
    exit_with_error "micromamba is not on PATH; it is required to install from conda-forge: ${*:2}"
  log_info "Installing from conda-forge in $1: ${*:2}"
  # All environments share micromamba's package cache.
  flock "$ROWFOLD_CACHE/micromamba.lock" micromamba create --quiet --yes --prefix "$1" \
    --root-prefix "$ROWFOLD_CACHE/micromamba" --override-channels --channel conda-forge "${@:2}"
}

# install_conda_environment NAME PACKAGE_SPEC...: installs the packages in $ROWFOLD_CACHE/NAME.
install_conda_environment() {
  install_cached "$ROWFOLD_CACHE/$1" create_conda_environment "${@:2}"
}

# has_min_version MIN_VERSION COMMAND...: tests the first version number that COMMAND prints.
has_min_version() {
  [[ $("${@:2}" 2>/dev/null) =~ [0-9]+(\.[0-9]+)* ]] &&
    printf '%s\n' "$1" "${BASH_REMATCH[0]}" | sort --version-sort --check=quiet
}

# create_gcc_environment PREFIX PACKAGE_SPEC...
# Creates PREFIX/shims/gcc, which compiles and links against the system's headers and libraries.
create_gcc_environment() {
  local prefix=$1 target_prefix tool
  # The dependencies are a sysroot and libraries, which would shadow the system's.
  create_conda_environment "$prefix" --no-deps "${@:2}"
  target_prefix=$prefix/bin/$(uname -m)-conda-linux-gnu
  # conda-forge's specs file adds PREFIX/lib to the RPATH of every program. GCC has built-in defaults.
  rm "$prefix"/lib/gcc/*/*/specs
  mkdir "$prefix/shims"
  printf '#!/usr/bin/env bash\nexec %q --sysroot=/ "$@"\n' "$target_prefix-gcc" >"$prefix/shims/gcc"
  chmod +x "$prefix/shims/gcc"
  for tool in gcc-ar gcc-nm gcc-ranlib gcov; do
    ln -s "$target_prefix-$tool" "$prefix/shims/$tool"
  done
}

# create_cmake_environment PREFIX PACKAGE_SPEC...
# PREFIX/bin has openssl and zstd, which must not shadow the system's, so only PREFIX/shims is on PATH.
create_cmake_environment() {
  create_conda_environment "$@"
  mkdir "$1/shims"
  ln -s "$1"/bin/{cmake,cpack,ctest} "$1/shims/"
}

# create_virtual_environment DIRECTORY
create_virtual_environment() {
  log_info "Installing scripts/requirements.txt in $1"
  "$PYTHON" -m venv "$1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$ROOT/scripts/requirements.txt"
}

# Exports CC. A CC that is already set is kept, and CMake checks its version.
install_gcc() {
  [[ ${CC-} ]] && return
  export CC=gcc
  has_min_version "$GCC_VERSION" gcc -dumpfullversion && return
  local platform=linux-64
  [[ $(uname -m) == x86_64 ]] || platform=linux-$(uname -m)
  install_cached "$ROWFOLD_CACHE/gcc" create_gcc_environment {binutils,ld}_impl_"$platform" \
    {gcc_impl_"$platform",libgcc-devel_"$platform",libgcc,libgomp,libsanitizer,libstdcxx}="$GCC_VERSION"
  PATH=$ROWFOLD_CACHE/gcc/shims:$PATH
}

install_cmake() {
  has_min_version "$CMAKE_VERSION" cmake --version && return
  install_cached "$ROWFOLD_CACHE/cmake" create_cmake_environment "cmake=$CMAKE_VERSION"
  PATH=$ROWFOLD_CACHE/cmake/shims:$PATH
}

# install_build_tools [DEBIAN_PACKAGE...]: installs the build's dependencies, and each DEBIAN_PACKAGE.
install_build_tools() {
  install_debian_packages "${BUILD_PACKAGES[@]}" "$@"
  install_gcc
  install_cmake
  # ccache 4.7 detects a change to an #embed file only in depend mode.
  export CMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER-env;CCACHE_DEPEND=1;ccache}
}

install_spark() {
  install_conda_environment spark pyspark=3.5 openjdk=17
  export ROWFOLD_SPARK=$ROWFOLD_CACHE/spark
}

install_opensearch() {
  install_conda_environment opensearch opensearch=3.5
  export ROWFOLD_OPENSEARCH=$ROWFOLD_CACHE/opensearch
}

# create_duckdb_environment PREFIX VERSION
# The MySQL extension is packaged only for a DuckDB that needs Python 3.14. DuckDB verifies its signature.
create_duckdb_environment() {
  create_conda_environment "$1" python=3.14 pip
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
    --only-binary :all: "duckdb==$2" "duckdb-extension-mysql-scanner==$2"
}

install_duckdb() {
  install_cached "$ROWFOLD_CACHE/duckdb" create_duckdb_environment 1.5.5
  export ROWFOLD_DUCKDB=$ROWFOLD_CACHE/duckdb
}

# Sets PYTHON to an interpreter of the version in .python-version.
install_python() {
  PYTHON=python$PYTHON_VERSION
  "$PYTHON" -c 'import ensurepip' 2>/dev/null && return
  install_conda_environment python "python=$PYTHON_VERSION"
  PYTHON=$ROWFOLD_CACHE/python/bin/python
}

# Sets PYTHON to the interpreter of a virtual environment with scripts/requirements.txt. The directory
# name includes that file's hash, so checkouts with different requirements can run concurrently.
install_python_libraries() {
  local directory
  directory=$ROWFOLD_CACHE/venv-$PYTHON_VERSION-$(sha256sum <"$ROOT/scripts/requirements.txt" | cut -c 1-8)
  install_python
  install_cached "$directory" create_virtual_environment
  PYTHON=$directory/bin/python
}
