#!/bin/sh
# A start script as people write them: with no exec, TERM would die in this shell.
echo "start.sh: starting the server"
server "$@"
echo "start.sh: the server has exited"
