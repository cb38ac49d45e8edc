#!/usr/bin/env bash
# Builds the allocator's clock, and the checks' way to the driver.
# Usage: build.sh FOLDER_WITH_LIBRMM_WHEEL FOLDER_WITH_CUDA_WHEELS OUTPUT_FOLDER
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
site=$1 cuda=$2 out=$3
mkdir -p "$out"

# Hidden symbols keep librmm's inline code apart from the copy in cuDF.
c++ -std=c++17 -O2 -s -shared -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -Wall -Wextra -Werror \
  -DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE \
  -isystem "$JAVA_HOME/include" -isystem "$JAVA_HOME/include/linux" \
  -isystem "$site/librmm/include" -isystem "$site/librmm/include/rapids/libcudacxx" \
  -isystem "$cuda/nvidia/cu13/include" \
  "$here/allocator_clock.cpp" -Wl,--no-undefined -ldl -o "$out/liballocator_clock.so"
c++ -O1 -s -shared -fPIC -Wall -Wextra -Werror -isystem "$JAVA_HOME/include" -isystem "$JAVA_HOME/include/linux" \
  "$here/driver_calls.cpp" -ldl -o "$out/libdriver_calls.so"
