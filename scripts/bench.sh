#!/bin/sh
# Runs one benchmark against its peers. docs/benchmarks.md has the list, the
# method and the results.
#
# usage: scripts/bench.sh overhead|stop|sockets|pinned|rollout [flags]
set -eu
cd "$(dirname "$0")/.."
bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT

scripts/build.sh "$bin/graceinit"
scripts/build.sh "$bin/graceinit-slim" slim
CGO_ENABLED=0 go build -o "$bin/" ./scripts/bench ./examples/server
PATH="$bin:$PATH:/usr/sbin" bench "$@"
