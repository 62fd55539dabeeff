# shellcheck shell=bash
# Finds or installs the programs that the other scripts need. Source it; it changes to the
# repository's root. What it installs goes to $PLIMSOLL_TOOLS, and needs no root but for Chromium, systemd and Alertmanager.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=${PLIMSOLL_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/plimsoll}
wasm=wasm32-unknown-unknown
rust_version=1.96.0
nomad_version=1.11.3
consul_version=1.7.3
deny_version=0.19.0
zig_version=0.15.2
zigbuild_version=0.24.1

have() { command -v "$1" >/dev/null; }

fail() {
  echo "plimsoll: $*" >&2
  exit 1
}

library_crates=(shared cluster engine present nomad runtime)
library_packages=("${library_crates[@]/#/--package=plimsoll-}")
# shellcheck disable=SC2034 # The scripts that source this file use it.
native_packages=("${library_packages[@]}" --package=plimsoll)
failed_checks=()

# run_check NAME COMMAND...: keeps the command's output in target/checks/NAME.log, and prints it if the command fails.
# The script goes on either way, until report_checks.
run_check() {
  local log=target/checks/$1.log started=$SECONDS
  mkdir -p target/checks
  if "${@:2}" >"$log" 2>&1; then
    echo "passed: $1 ($((SECONDS - started)) s)" >&2
  else
    cat "$log" >&2
    echo "FAILED: $1 (the output above is also in $log)" >&2
    failed_checks+=("$1")
  fi
}

report_checks() {
  ((${#failed_checks[@]} == 0)) || fail "these checks failed:$(printf ' %s;' "${failed_checks[@]}") see their output above"
}

# from_conda FOLDER PACKAGE...: puts the packages on PATH. Fails if there is no micromamba.
from_conda() {
  local prefix=$tools/$1
  if [[ ! -f $prefix/.installed ]]; then
    have micromamba || return 1
    echo "Installing ${*:2} in $prefix" >&2
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >&2 || return 1
    touch "$prefix/.installed"
  fi
  PATH=$prefix/bin:$PATH
}

# from_apt PACKAGE...: fails unless this is root on a system with apt.
from_apt() {
  [[ $EUID == 0 ]] && have apt-get || return 1
  echo "Installing $*" >&2
  apt-get update -qq >&2 &&
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >/dev/null
}

# from_deb PACKAGE PROGRAM: only unpacks Debian's package, since installing it would start a server.
from_deb() {
  local prefix=$tools/$1
  PATH=$PATH:$prefix/usr/bin:$prefix/usr/sbin
  have "$2" && return
  echo "Unpacking $1 in $prefix" >&2
  mkdir -p "$prefix"
  [[ $EUID != 0 ]] || apt-get update -qq >&2 || true
  (cd "$prefix" && apt-get download -qq "$1" && dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb) >&2
}

need_rust() {
  { have cc && have make; } || from_apt build-essential ||
    fail "a C compiler and make are needed; install your system's, such as build-essential"
  if have rustc && [[ -d $(rustc --print target-libdir --target $wasm 2>/dev/null) ]]; then return; fi
  from_conda rust-$rust_version rust=$rust_version rust-std-$wasm=$rust_version && return
  have rustup && rustup target add $wasm && return
  fail "Rust with the $wasm target is needed; install rustup (https://rustup.rs) or micromamba, and run this again"
}

need_rust_linters() {
  have cargo || need_rust
  cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 && return
  have rustup && rustup component add rustfmt clippy && return
  fail "rustfmt and clippy are needed; install them for your Rust toolchain"
}

need_program() {
  have "$1" || from_conda "$1" "$1" || from_apt "$1" || fail "$1 is needed; install it"
}

need_lab() {
  have nomad || from_conda nomad-$nomad_version nomad=$nomad_version ||
    fail "Nomad is needed; put nomad $nomad_version on PATH, or install micromamba and run this again"
  need_program curl
  need_program jq
  need_python
}

need_consul() {
  have consul || from_conda consul-$consul_version consul=$consul_version ||
    fail "Consul is needed; put consul $consul_version on PATH, or install micromamba and run this again"
}

# For the differential tests, which find each as $PLIMSOLL_TOOLS/nomad-RELEASE/bin/nomad.
need_nomad_releases() {
  local release
  for release in 1.7.7 1.9.7 $nomad_version; do
    [[ -x $tools/nomad-$release/bin/nomad ]] || (from_conda "nomad-$release" "nomad=$release") ||
      fail "Nomad $release is needed; put it at $tools/nomad-$release/bin/nomad, or install micromamba"
  done
  export PLIMSOLL_TOOLS=$tools
}

# For the planner's benchmark, which compares plans with proven optima.
need_highs() {
  have highs || from_conda highs highs || fail "HiGHS is needed; put highs on PATH, or install micromamba"
}

# Exports the variable named by $1 as the path of the first of the other arguments that is a program.
export_first_program() {
  local variable=$1 name path
  for name in "${@:2}"; do
    path=$(command -v "$name") && export "$variable=$path" && return
  done
  return 1
}

need_firefox() {
  export_first_program FIREFOX ${FIREFOX:+"$FIREFOX"} firefox firefox-esr && return
  from_apt firefox-esr && export_first_program FIREFOX firefox-esr && return
  fail "Firefox is needed; install it (on Debian: sudo apt-get install firefox-esr), or set FIREFOX to its path"
}

need_prometheus() {
  from_deb prometheus promtool || fail "Prometheus is needed; put prometheus and promtool on PATH"
}

# Debian's build reads its templates from a fixed path, so linking them there needs root.
need_alertmanager() {
  local templates=/usr/share/prometheus/alertmanager
  have alertmanager && return
  from_deb prometheus-alertmanager prometheus-alertmanager && [[ -e $templates ]] && return
  have prometheus-alertmanager && mkdir -p "${templates%/*}" &&
    ln -sfn "$tools/prometheus-alertmanager$templates" $templates && return
  fail "Alertmanager is needed; put alertmanager on PATH"
}

need_systemd_analyze() {
  have systemd-analyze || from_apt systemd || fail "systemd-analyze is needed; install systemd 250 or later"
}

# Zig can link against an older glibc than this machine has.
need_zigbuild() {
  local venv=$tools/zigbuild-$zigbuild_version
  if [[ ! -x $venv/bin/cargo-zigbuild ]]; then
    need_python
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet "ziglang==$zig_version" "cargo-zigbuild==$zigbuild_version"
  fi
  PATH=$venv/bin:$PATH
}

need_nginx() {
  PATH=$PATH:/usr/sbin
  have nginx || from_conda nginx nginx || from_deb nginx nginx || fail "nginx is needed; install it, or micromamba"
}

need_cargo_deny() {
  PATH=$PATH:$tools/cargo/bin
  have cargo-deny || from_conda cargo-deny-$deny_version cargo-deny=$deny_version ||
    cargo install --locked --root "$tools/cargo" cargo-deny@$deny_version
}

need_python() {
  local venv=$tools/python
  if ! cmp -s e2e/requirements.txt "$venv/requirements.txt"; then
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || from_conda python-3.12 python=3.12 ||
      fail "Python 3.11 or later is needed, with its venv module; install it, or micromamba"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --requirement e2e/requirements.txt
    cp e2e/requirements.txt "$venv/"
  fi
  PATH=$venv/bin:$PATH
}

need_node() {
  { have npm && node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)'; } || from_conda nodejs-22 nodejs=22 ||
    fail "Node.js 20 or later is needed, with npm; install it, or micromamba"
  if ! cmp -s package-lock.json node_modules/.installed; then
    npm ci --no-audit --no-fund --loglevel=error
    cp package-lock.json node_modules/.installed
  fi
}

# Sets CHROMIUM to the browser's path. The headless shell comes first: it draws no window around each page.
need_chromium() {
  export_first_program CHROMIUM ${CHROMIUM:+"$CHROMIUM"} chromium-headless-shell chromium chromium-browser google-chrome &&
    return
  from_apt chromium-headless-shell fonts-liberation && export_first_program CHROMIUM chromium-headless-shell && return
  fail "Chromium is needed; install it (on Debian: sudo apt-get install chromium), or set CHROMIUM to its path"
}
