#!/bin/sh
# Builds the release archives and their checksums. The same commit and the same
# Go version give the same bytes.
#
# usage: scripts/release.sh [DIRECTORY]      VERSION and ARCHITECTURES are honoured
set -eu
umask 022
mkdir -p "${1:-dist}"
output=$(cd "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."
export VERSION="${VERSION:-$(git describe --tags --always --dirty)}"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

at_most() {
	[ "$(wc -c <"$1")" -le "$2" ] || { echo "release: ${1##*/} is larger than $2 bytes" >&2; exit 1; }
}

cp LICENSE "$stage/"
go mod download
{
	printf 'Go\n\n' && cat "$(go env GOROOT)/LICENSE"
	GOOS=linux go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/graceinit | LC_ALL=C sort -u |
		while read -r module directory; do printf '\n%s\n\n' "$module" && cat "$directory/LICENSE"; done
} >"$stage/THIRD_PARTY_LICENSES"

for architecture in ${ARCHITECTURES:-amd64 arm64 arm ppc64le s390x riscv64}; do
	GOARCH=$architecture GOARM=6 scripts/build.sh "$stage/graceinit"
	GOARCH=$architecture GOARM=6 scripts/build.sh "$stage/graceinit-slim" slim
	if [ "$architecture" = amd64 ]; then
		at_most "$stage/graceinit" 7000000
		at_most "$stage/graceinit-slim" 3200000
	fi
	tar -C "$stage" --format=ustar --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX --mtime=2000-01-01T00:00:00Z \
		-c graceinit graceinit-slim LICENSE THIRD_PARTY_LICENSES | gzip -n >"$output/graceinit-$VERSION-linux-$architecture.tar.gz"
done
cd "$output"
sha256sum "graceinit-$VERSION"-linux-*.tar.gz | tee SHA256SUMS
