#!/bin/sh
# Stops a small server behind a start script, under load and with a slow request
# in flight, and shows the timeline. Needs only Go.
set -eu
cd "$(dirname "$0")/.."
bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT

echo "Building graceinit and the example server..." >&2
CGO_ENABLED=0 go build -o "$bin/" ./cmd/graceinit ./examples/server

PATH="$bin:$PATH" \
	GRACEINIT_GRACE_PERIOD=30s GRACEINIT_READY_FILE="$bin/ready" GRACEINIT_DRAIN=fast GRACEINIT_DRAIN_MAX=2s \
	graceinit --rehearse --slow-url '/slow?ms=3000' "$@" -- examples/server/start.sh
