#!/usr/bin/env bash
# Runs the project's pinned Maven on JDK 25, after installing whatever the build lacks.
set -euo pipefail
root=$(cd "$(dirname "$0")" && pwd)
"$root/tools/setup" build
JAVA_HOME=$root/.tools/jdk exec "$root/.tools/maven/bin/mvn" "$@"
