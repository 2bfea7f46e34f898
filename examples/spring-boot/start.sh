#!/bin/sh
# A start script as people write them: with no exec, TERM would die in this shell.
echo "Starting the app"
# shellcheck disable=SC2086 # JAVA_OPTS holds several words
java ${JAVA_OPTS:-} -jar "${APP_JAR:-$(dirname "$0")/target/app.jar}" "$@"
