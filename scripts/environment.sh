# Sourced by the other scripts: finds, installs and activates the environment, and builds in it.
# All of it lives in a per-user cache, and all that it prints goes to stderr.
# shellcheck shell=bash

checkout=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
cache=${CENSUS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/census}
[[ $cache == /* ]] || cache=$PWD/$cache
preset=${CENSUS_PRESET:-cpu}
environment_file=$checkout/environment.yml
[[ $preset != cuda ]] || environment_file=$checkout/environment-cuda.yml
environment_file=${CENSUS_ENVIRONMENT:-$environment_file}

short_hash() { sha256sum | cut -c1-12; }
environment_id=$(grep -v '^ *#' "$environment_file" | short_hash)
prefix=$cache/env-$environment_id
workspace=$cache/build-$(echo "$checkout $environment_id${preset#cpu}" | short_hash)
build=$workspace/build

micromamba_url=${CENSUS_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0/micromamba-linux-64}
micromamba_sha256=${CENSUS_MICROMAMBA_SHA256:-9496f94a8b78c536573c93d946ec9bba74bd9ff79ee55aaa4b546e30db8f511b}

# Status 3 is the client's "the service failed": 1 would read as "a difference was found".
fail() {
  echo "census: $*" >&2
  exit 3
}

download_micromamba() {
  local partial=$cache/micromamba.partial
  echo "census: downloading micromamba from $micromamba_url"
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$partial" "$micromamba_url"
  elif command -v wget >/dev/null; then
    wget --no-verbose --output-document "$partial" "$micromamba_url"
  else
    fail "setting up needs one of micromamba, curl or wget on PATH"
  fi || fail "could not download micromamba. Put it on PATH."
  if [[ $(sha256sum <"$partial") != "$micromamba_sha256 "* ]]; then
    rm -f "$partial"
    fail "the download's checksum is not $micromamba_sha256, so it was discarded"
  fi
  chmod +x "$partial" && mv "$partial" "$cache/micromamba"
}

create_environment() {
  local file=$1 folder=$2
  [[ $(uname -sm) == "Linux x86_64" ]] || fail "Census runs on Linux x86_64, not $(uname -sm)"
  local installer output
  # Never conda, which stops at its default channels' terms of service, or in CI accepts them.
  installer=$(type -P micromamba || echo "$cache/micromamba")
  [[ -x $installer ]] || download_micromamba
  echo "census: installing the environment into $folder"
  # Lets the CUDA environment install on a machine without a driver, such as an image's builder.
  [[ -e /dev/nvidiactl ]] || export CONDA_OVERRIDE_CUDA=${CONDA_OVERRIDE_CUDA:-12.9}
  # With --quiet, micromamba would not say why it failed.
  output=$(MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} \
    "$installer" create --yes --prefix "$folder" --file "$file" 2>&1) ||
    fail "$installer could not install $file:"$'\n'"$(tail -n 20 <<<"$output")"
}

install_once() {
  local file=$1 folder=$2
  [[ ! -e $folder/.installed ]] || return 0
  rm -rf "$folder" # what an interrupted install left
  create_environment "$file" "$folder" && touch "$folder/.installed"
}

# Runs a command under a lock, so that scripts started together share one install and one build.
locked() {
  local lock=$1
  shift
  mkdir -p "$(dirname "$lock")" || fail "cannot write to $cache. Set CENSUS_CACHE to another folder."
  (flock 9 && "$@") 9>"$lock" >&2 </dev/null || exit 3
}

ensure_environment() { locked "$prefix.lock" install_once "$environment_file" "$prefix"; }

activate() {
  export PATH=$prefix/bin:$PATH
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$workspace CCACHE_NOHASHDIR=1
  # ccache takes precompiled headers only with these.
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  export CCACHE_PCH_EXTSUM=1
  # ccache hashes the locale, so another one would compile everything again.
  export LANG=C.UTF-8
  unset LC_ALL LC_CTYPE LC_MESSAGES
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS PYTHONHOME PYTHONPATH
}

# Prints how many compilers fit into the cores, and into the limits of this control group and those
# above it. One that reads LibTorch's headers takes up to 2 GiB.
affordable_jobs() {
  local root=${1:-} jobs controllers path group quota period bytes
  jobs=$(nproc)
  while IFS=: read -r _ controllers path; do
    while :; do
      group=$root/sys/fs/cgroup/$controllers$path
      read -rd '' quota period < <(cat "$group"/cpu.{max,cfs_quota_us,cfs_period_us} 2>/dev/null) || :
      read -r bytes < <(cat "$group"/memory.{max,limit_in_bytes} 2>/dev/null) || :
      [[ ! $quota =~ ^[0-9]+$ ]] || ((quota > jobs * period)) || jobs=$(((quota + period - 1) / period))
      [[ ! $bytes =~ ^[0-9]+$ ]] || ((bytes >> 31 > jobs)) || jobs=$((bytes >> 31))
      [[ $path ]] || break
      path=${path%/*}
    done
  done <"$root/proc/self/cgroup"
  echo $((jobs > 0 ? jobs : 1))
}

build_targets() {
  activate
  if [[ ! -e $build/build.ninja ]]; then
    echo "census: building in $build (the first time takes some minutes)"
    # Through this link every checkout has the same relative paths, so all share one ccache.
    ln -sfn "$checkout" "$workspace/source"
    CONDA_PREFIX=$prefix cmake -S "$workspace/source" -B "$build" --preset "$preset" \
      --log-level=WARNING || fail "configuring failed"
  fi
  [[ $(ninja -C "$build" -n "$@") != *"no work to do"* ]] || return 0
  ninja -C "$build" -j "$(affordable_jobs)" "$@" || fail "the build failed"
}

ensure_built() {
  ensure_environment
  locked "$workspace/lock" build_targets "$@"
}

# Prints the conda packages that the built client or server needs to run, as a JSON list.
requirements_of() {
  "$prefix/bin/python" -I "$checkout/deploy/packaging/requirements.py" "$1" "$build/bin" \
    "$environment_file" "${@:2}"
}

copy_component() {
  env -u DESTDIR -u CMAKE_INSTALL_MODE \
    "$prefix/bin/cmake" --install "$build" --component "$1" --prefix "$2" >/dev/null
}

# Installs the client or the server into a folder. The lock keeps a rebuild from changing it.
install_component() { locked "$workspace/lock" copy_component "$@"; }
