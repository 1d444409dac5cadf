# shellcheck shell=bash
# The Debian 12 packages that flowtrain needs, and a way to install them. The other scripts source this.

BUILD_PACKAGES=(
  build-essential file cmake pkg-config ninja-build ccache
  libtbb-dev libdnnl-dev libhwy-dev libisal-dev libsentencepiece-dev libxxhash-dev libsimdjson-dev
  libarchive-dev libzstd-dev liblzma-dev libbz2-dev liblz4-dev libicu-dev libhdf5-dev libopenmpi-dev libpcre2-dev
  libexpat1-dev libcurl4-openssl-dev libcld2-dev libfasttext-dev
  libtomlplusplus-dev libyaml-cpp-dev nlohmann-json3-dev libcli11-dev libfmt-dev libspdlog-dev
  libgtest-dev libgmock-dev librapidcheck-dev libboost-context-dev libssl-dev
)
TEST_PACKAGES=(graphviz openmpi-bin python3-dev python3-venv)
WHEEL_PACKAGES=(python3-dev python3-venv)
CHROOT_PACKAGES=(debootstrap)
SLURM_PACKAGES=(slurmctld slurmd slurm-client munge libpmix-dev)
FUZZ_PACKAGES=(clang-19 libclang-rt-19-dev llvm-19)
LINT_PACKAGES=(clang-format-19 clang-tidy-19 shellcheck git python3 python3-venv)

# install_python FOLDER PACKAGE...: makes a virtual environment with these packages, unless it is there already.
install_python() {
  [[ $(cat "$1/installed" 2>/dev/null) == "${*:2}" ]] && return
  python3 -m venv "$1" && "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}" && echo "${*:2}" >"$1/installed"
}

# install_packages build|test|lint|fuzz|slurm|wheel|chroot...: installs those that are missing, with sudo unless we are root.
install_packages() {
  local group package wanted=() missing=() as_root=()
  for group in "$@"; do
    case $group in
      build) wanted+=("${BUILD_PACKAGES[@]}") ;;
      test) wanted+=("${TEST_PACKAGES[@]}") ;;
      fuzz) wanted+=("${FUZZ_PACKAGES[@]}") ;;
      slurm) wanted+=("${SLURM_PACKAGES[@]}") ;;
      wheel) wanted+=("${WHEEL_PACKAGES[@]}") ;;
      chroot) wanted+=("${CHROOT_PACKAGES[@]}") ;;
      lint) wanted+=("${LINT_PACKAGES[@]}") ;;
    esac
  done
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Going on, in the hope that it has its own versions of: ${wanted[*]}" >&2
    return
  fi
  for package in "${wanted[@]}"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "error: there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  # One broken source makes the update fail, though the others may be all that we need.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2
}
