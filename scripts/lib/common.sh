# shellcheck shell=bash
# Sourced first by every script: strict mode, logging, dependency installation and the CMake build.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
ROWFOLD_CACHE=$(realpath -ms "${ROWFOLD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rowfold}")
export ROWFOLD_CACHE

# shellcheck source=scripts/lib/packages.sh
source "$ROOT/scripts/lib/packages.sh"
# shellcheck source=scripts/lib/toolchain.sh
source "$ROOT/scripts/lib/toolchain.sh"
# shellcheck source=scripts/lib/java.sh
source "$ROOT/scripts/lib/java.sh"

log_info() {
  printf '==> %s\n' "$*" >&2
}

exit_with_error() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# handle_help_option [ARGUMENT]: if ARGUMENT is -h or --help, prints the script's header comment and exits.
handle_help_option() {
  if [[ ${1-} == -h || ${1-} == --help ]]; then
    sed -n '2,/^$/s/^# \?//p' "$0"
    exit
  fi
}

# run_python ARGUMENT...: requires a prior call of install_python or install_python_libraries.
run_python() {
  "$PYTHON" -B "$@"
}

# configure_project BUILD_DIRECTORY [CMAKE_OPTION...]
configure_project() {
  cmake -S "$ROOT" -B "$1" -G Ninja --log-level=WARNING "${@:2}" >&2
}

# build_project BUILD_DIRECTORY [CMAKE_OPTION...]
build_project() {
  log_info "Building in ${1#"$ROOT"/}/"
  configure_project "$@"
  cmake --build "$1" >&2
}
