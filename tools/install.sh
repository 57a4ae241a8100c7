#!/bin/bash
# The body of //:install. Bazel names what to install, with --program=PATH and --header=PATH.
set -euo pipefail

usage="usage: ./bazelw run //:install -- [--prefix DIR]
Installs mvx's programs in DIR/bin, and mvx.h in DIR/include. DIR defaults to /usr/local."

refuse() {
  printf 'install: %s\n%s\n' "$1" "$usage" >&2
  exit 2
}

prefix=/usr/local
programs=()
headers=()
while (($#)); do
  case $1 in
    --program=*) programs+=("${1#*=}") ;;
    --header=*) headers+=("${1#*=}") ;;
    --prefix=*) prefix=${1#*=} ;;
    --prefix)
      prefix=${2:-}
      (($# < 2)) || shift
      ;;
    -h | --help)
      echo "$usage"
      exit 0
      ;;
    *) refuse "unknown argument $1" ;;
  esac
  shift
done

case $prefix in
  "") refuse "--prefix needs a folder" ;;
  /*) ;;
  # Shells do not expand the tilde in --prefix=~/dir.
  \~ | \~/*) prefix=$HOME${prefix#\~} ;;
  # `bazel run` starts us in its own tree.
  *) prefix=${BUILD_WORKING_DIRECTORY:-$PWD}/$prefix ;;
esac

umask 022
if ! install -D -m 755 -t "$prefix/bin" "${programs[@]}" ||
  ! install -D -m 644 -t "$prefix/include" "${headers[@]}"; then
  echo "install: cannot write to $prefix. Choose another --prefix, such as ~/.local." >&2
  exit 1
fi
echo "Installed ${programs[*]##*/} in $prefix/bin"
