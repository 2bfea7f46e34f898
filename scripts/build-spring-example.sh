#!/bin/sh
# Builds the example as target/app.jar, and on Spring Boot 4 as target/app-boot4.jar.
set -eu
cd "$(dirname "$0")/../examples/spring-boot"
mvn -B -q package

# A parent's version cannot come from a property, so Boot 4 gets a copy.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r src "$copy/"
sed 's|<version>3\.5\.[0-9]*</version>|<version>4.2.0</version>|' pom.xml >"$copy/pom.xml"
mvn -B -q -f "$copy/pom.xml" package
cp "$copy/target/app.jar" target/app-boot4.jar
