#!/bin/bash
# usage: build_deb.sh OUTPUT LEADER FOLLOWER MVXCTL CC CXX
# The body of //ops/packaging:deb. It runs at the top of the source tree.
set -euo pipefail
umask 022

output=$1
version=$("$2" --version)
here=ops/packaging
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

put() { install -D -m 644 -t "$root/$1" "${@:2}"; }
man_page() { "$here/man_page.sh" "$version" "$@" | gzip -9n >"$root/usr/share/man/man1/${1##*/}.1.gz"; }

# Function names stay, for backtraces.
install -D -t "$root/usr/bin" "${@:2}"
strip --strip-debug "$root"/usr/bin/*

mkdir -p "$root/usr/share/man/man1"
man_page "$2" "run a program while followers check it"
man_page "$3" "check programs that run on other hosts"
man_page "$4" "steer runs, issue credentials, check hosts, read recordings and scan programs" \
  certs doctor protect status follower replay dump scan
man_page "$5" "compile C for the parallel thread modes of mvx"
man_page "$6" "compile C++ for the parallel thread modes of mvx"

put usr/include agents/include/mvx.h
put lib/systemd/system $here/systemd/*.service
put usr/share/doc/mvx docs/*.md docs/*.png
put usr/share/doc/mvx/examples $here/systemd/*.conf $here/kubernetes/*
find ops/monitoring \( -name '*.yml' -o -name '*.json' \) ! -name '*_test.*' | while read -r file; do
  put "usr/share/mvx/$(dirname "${file#ops/}")" "$file"
done
install -D -m 644 $here/debian/default "$root/etc/default/mvx-follower"

# dpkg-shlibdeps insists on the layout of a source package.
mkdir "$work/debian"
touch "$work/debian/control"
size=$(du -sk --apparent-size "$root" | cut -f 1)
install -D -t "$root/DEBIAN" $here/debian/{postinst,prerm,postrm}
libraries=$(cd "$work" && dpkg-shlibdeps -O --warnings=0 root/usr/bin/*)
sed -e "s/@VERSION@/${version##* }/; s/@SIZE@/$size/; s/@LIBRARIES@/${libraries#*=}/" \
  $here/debian/control >"$root/DEBIAN/control"
for tool in ar ranlib; do install agents/compiler/archiver.sh "$root/usr/bin/mvx-gcc-$tool"; done
echo /etc/default/mvx-follower >"$root/DEBIAN/conffiles"

# A fixed date, so that the same sources give the same package.
SOURCE_DATE_EPOCH=1700000000 dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$output" >/dev/null
