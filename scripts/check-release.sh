#!/bin/sh
# Checks what users would install: that the archives are reproducible, and that
# each binary in them, and one from `go install` in a clone, tells its version
# and stops an app behind a script. Needs git and qemu-user, on amd64.
set -eu
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q "file://$PWD" "$work/one"
git clone -q "file://$PWD" "$work/two"
commit=$(git rev-parse --short HEAD)
cd "$work"

# check VERSION COMMAND...
check() {
	version=$1
	shift
	"$@" --version | grep -F "$version"
	code=0
	# shellcheck disable=SC2016 # for the inner shells
	env -i PATH="$PATH" GRACEINIT_LOG_LEVEL=warn GRACEINIT_ON_STOP='touch hooked' "$@" -- \
		sh -c 'sh -c "trap \"exit 7\" TERM; kill $PPID; while :; do sleep 1; done"; exit 1' 2>log || code=$?
	if [ "$code" != 7 ] || ! rm hooked; then
		cat log
		echo "check-release: $* exited with $code" >&2
		exit 1
	fi
}

VERSION=$commit one/scripts/release.sh first >/dev/null
VERSION=$commit ARCHITECTURES=amd64 GOCACHE=$work/cache two/scripts/release.sh second >/dev/null
(cd first && sha256sum --quiet -c SHA256SUMS ../second/SHA256SUMS)

for target in amd64:env arm64:qemu-aarch64 arm:qemu-arm ppc64le:qemu-ppc64le s390x:qemu-s390x riscv64:qemu-riscv64; do
	tar -xzf "first/graceinit-$commit-linux-${target%:*}.tar.gz"
	check "$commit" "${target#*:}" ./graceinit
	check "$commit" "${target#*:}" ./graceinit-slim
done

(cd one && GOBIN=$work/bin go install -buildvcs=true ./cmd/graceinit)
check "$(go version -m bin/graceinit | awk '$1 == "mod" { print $3 }')" bin/graceinit
for system in darwin windows; do (cd one && GOOS=$system go build -o /dev/null ./cmd/graceinit); done
