# shellcheck shell=bash disable=SC2034  # the arrays are read by the scripts that source this file
# The Debian packages that each script requires, and the installation of the missing ones.

CLANG_VERSION=22

BUILD_PACKAGES=(
  binutils ca-certificates ccache libc6-dev make ninja-build pkg-config
  libcunit1-dev libcurl4-openssl-dev libglib2.0-dev libisal-dev libjansson-dev libmariadb-dev
  libmicrohttpd-dev librdkafka-dev libsnappy-dev libsqlite3-dev libssl-dev libxxhash-dev libyaml-dev libzstd-dev zlib1g-dev
)
# The -core packages contain only the programs; mariadb-server would also start a system service.
SERVER_PACKAGES=(mariadb-client-core mariadb-server-core tzdata)
TEST_PACKAGES=(chromium chromium-driver faketime kcat man-db openssl percona-toolkit strace zstd)
KERBEROS_PACKAGES=(curl krb5-admin-server krb5-kdc krb5-user)
DEB_PACKAGES=(dpkg-dev file)
LINT_PACKAGES=("clang-format-$CLANG_VERSION" "clang-tidy-$CLANG_VERSION" git shellcheck)
BENCH_PACKAGES=(curl isal libmariadb-java mydumper percona-toolkit time)
FUZZ_PACKAGES=("clang-$CLANG_VERSION" "libclang-rt-$CLANG_VERSION-dev" "llvm-$CLANG_VERSION" tzdata)

# install_debian_packages PACKAGE...
install_debian_packages() {
  if ! command -v dpkg-query >/dev/null; then
    log_info "dpkg-query is not on PATH; assuming that equivalents of these Debian packages are installed: $*"
    return
  fi

  local package missing_packages=()
  for package in "$@"; do
    dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
      missing_packages+=("$package")
  done
  ((${#missing_packages[@]})) || return 0

  log_info "Installing Debian packages: ${missing_packages[*]}"
  local apt_command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || exit_with_error \
      "sudo is not on PATH; as root, run: apt-get install --no-install-recommends ${missing_packages[*]}"
    apt_command=(sudo "${apt_command[@]}")
  fi
  # apt's timeout does not apply to its package list and archive locks, so concurrent scripts queue here.
  mkdir -p "$ROWFOLD_CACHE"
  apt_command=(flock --close "$ROWFOLD_CACHE/apt.lock" "${apt_command[@]}")
  # One unreachable third-party source fails the update, even if Debian's package lists were downloaded.
  "${apt_command[@]}" update >&2 || log_info "apt-get update failed; using the existing package lists"
  "${apt_command[@]}" install -y --no-install-recommends "${missing_packages[@]}" >&2
}
