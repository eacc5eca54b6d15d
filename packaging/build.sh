#!/usr/bin/env bash
# Builds a binary that needs only glibc 2.17, and packs it into dist/ as a tarball, a .deb and an .rpm.
#
# usage: build.sh [x86_64|aarch64]
# Needs cargo-zigbuild and Zig (pip install cargo-zigbuild ziglang), Rust's standard
# library for the target, binutils, dpkg-deb and rpmbuild.
set -euo pipefail
cd "$(dirname "$0")/.."
arch=${1:-$(uname -m)}
case $arch in
x86_64) debian_arch=amd64 ;;
aarch64) debian_arch=arm64 ;;
*) echo "usage: $0 [x86_64|aarch64]" >&2 && exit 2 ;;
esac
field() { sed -n "s/^$1 = \"\(.*\)\"/\1/p" Cargo.toml | head -n 1; }
version=$(field version)
target=$arch-unknown-linux-gnu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
umask 022

# The builder's own directories stay out of the panic messages.
export RUSTFLAGS="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo"
cargo zigbuild --locked --profile dist --target "$target.2.17"
built=${CARGO_TARGET_DIR:-target}/$target/dist
binary=$built/cuda-doctor
packaging/check-portable.sh "$binary" "$built"/build/cuda-doctor-*/out/*.so

# A binary for another processor cannot print its own manual.
generate=("$binary" generate)
[ "$arch" = "$(uname -m)" ] || generate=(env -u RUSTFLAGS cargo run --quiet --locked -- generate)
root=$scratch/root
put() { mkdir -p "$(dirname "$root/usr/$1")" && cat >"$root/usr/$1"; }
install -D "$binary" "$root/usr/bin/cuda-doctor"
"${generate[@]}" man | gzip -9n | put share/man/man1/cuda-doctor.1.gz
"${generate[@]}" bash | put share/bash-completion/completions/cuda-doctor
"${generate[@]}" zsh | put share/zsh/site-functions/_cuda-doctor
"${generate[@]}" fish | put share/fish/vendor_completions.d/cuda-doctor.fish
mkdir -p "$root/usr/share/"{cuda-doctor,doc/cuda-doctor} dist
cp -r recipes "$root/usr/share/cuda-doctor/"
cp -r README.md LICENSE-* docs "$root/usr/share/doc/cuda-doctor/"
packaging/licences.sh "$target" | put share/doc/cuda-doctor/THIRD-PARTY

name=cuda-doctor-$version-$arch
tar -czf "dist/$name.tar.gz" -C "$root" --owner=0 --group=0 --sort=name --transform="s|^usr|$name|" usr

cat >"$scratch/package.spec" <<SPEC
Name: cuda-doctor
Version: $version
Release: 1
Summary: $(field description)
License: $(field license)
AutoReqProv: no
Requires: glibc >= 2.17
%description
$(field description).
%install
cp -a $root/usr %{buildroot}/
%files
/usr/bin/cuda-doctor
/usr/share/cuda-doctor
/usr/share/doc/cuda-doctor
/usr/share/man/man1/*
/usr/share/bash-completion/completions/*
/usr/share/zsh/site-functions/*
/usr/share/fish/vendor_completions.d/*
SPEC
# The rpm and dpkg of glibc 2.17's time know neither zstd nor build-id links.
rpmbuild --quiet -bb --target "$arch-linux" "$scratch/package.spec" --define "_topdir $scratch/rpm" \
    --define "_binary_payload w9.gzdio" --define "_build_id_links none" --define "__os_install_post %nil" >/dev/null
cp "$scratch/rpm/RPMS/$arch/"*.rpm dist/

# Debian's zsh looks elsewhere.
mv "$root/usr/share/zsh/"{site-functions,vendor-completions}
mkdir "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<CONTROL
Package: cuda-doctor
Version: $version
Architecture: $debian_arch
Maintainer: The cuda-doctor project
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: libc6 (>= 2.17)
Section: utils
Priority: optional
Description: $(field description)
CONTROL
dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/cuda-doctor_${version}_$debian_arch.deb" >/dev/null
ls -l dist
