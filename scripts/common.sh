# Sourced by the other scripts. ROWQ_BUILD and ROWQ_VENV move what they make, and
# ROWQ_JOBS is how many processes they run at once.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
build=${ROWQ_BUILD:-$PWD/build}
venv=${ROWQ_VENV:-$PWD/.venv}
python=$venv/bin/python
jobs=${ROWQ_JOBS:-$(nproc)}

step() { printf '\n== %s\n' "$*"; }

fail() {
  printf 'error: %s\n' "$1" >&2
  shift
  (($# == 0)) || printf '  %s\n' "$@" >&2
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "scripts/${0##*/}"; }

reject_option() {
  case $1 in
    -h | --help) usage && exit ;;
    *) usage >&2 && fail "unknown option '$1'" ;;
  esac
}

# Installs those of the given Debian packages that are missing.
install_debian_packages() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  step "Installing ${missing[*]}"
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  # One unreachable source fails the update, but need not fail the installation.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
    fail "could not install the system packages" \
      "On Debian 12, with its security updates among the sources, run:" \
      "  sudo apt-get install ${missing[*]}" \
      "Elsewhere, install their equivalents (LLVM and MLIR 22, as shared libraries) and run:" \
      "  MLIR_DIR=<prefix>/lib/cmake/mlir scripts/setup"
}

# Installs scripts/requirements/$1.txt, unless it is as it was the last time.
install_python_packages() {
  local list=scripts/requirements/$1.txt stamp=$venv/rowq-$1.txt
  shift
  cmp -s "$list" "$stamp" && return
  step "Installing $list"
  "$python" -m pip install --quiet --disable-pip-version-check "$@" -r "$list" ||
    fail "could not install the Python packages" "Run: $python -m pip install $* -r $list"
  cp "$list" "$stamp"
}
