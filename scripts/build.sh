#!/bin/sh
# Builds one static binary as it is released.
#
# usage: scripts/build.sh OUTPUT [slim]      GOARCH and VERSION are honoured
set -eu
output=${1:?usage: scripts/build.sh OUTPUT [slim]}
case $output in /*) ;; *) output=$PWD/$output ;; esac
cd "$(dirname "$0")/.."

# Hooks and probes need no HTTP/2. The slim build also gives up inlining.
tags=nethttpomithttp2 compiler=
if [ "${2:-}" = slim ]; then
	tags=slim compiler=all=-l
fi
# x86 needs no padding between functions.
linker="-s -w -buildid= -X main.version=${VERSION:-}"
if [ "$(go env GOARCH)" = amd64 ]; then
	linker="$linker -funcalign=1"
fi
CGO_ENABLED=0 GOOS=linux go build -trimpath -buildvcs=false -tags "$tags" -gcflags="$compiler" -ldflags="$linker" \
	-o "$output" ./cmd/graceinit
