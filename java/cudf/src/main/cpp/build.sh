#!/usr/bin/env bash
# Builds one shell, from the headers of a librmm.
# $CXX is the compiler, and $JAVA_HOME a JDK.
# Usage: build.sh virtual|any FOLDER_WITH_LIBRMM_WHEEL FOLDER_WITH_CUDA_WHEELS FOLDER_WITH_librmm_rs.so OUTPUT_FILE
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
interface=$1 librmm=$2/librmm/include cuda=$3 ours=$4 out=$5
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# The shell takes librmm's code from the libcudf.so that the JVM has loaded, so linking needs only that name.
"$CXX" -shared -x c++ /dev/null -Wl,-soname,libcudf.so -o "$work/libcudf.so"

# With -z now, a cuDF that lacks a symbol is refused at loading, and not in the middle of a job.
# <iostream> refers to ios_base_library_init only to demand GCC 13's libstdc++. The shell uses no standard stream.
"$CXX" -std=c++20 -O2 -DNDEBUG -s -shared -fPIC -Wall -Wextra -Werror -DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE \
  -I "$here/../../../../../native/ffi/include" -isystem "$JAVA_HOME/include" -isystem "$JAVA_HOME/include/linux" \
  -isystem "$librmm" -isystem "$librmm/rapids" -isystem "$librmm/rapids/libcudacxx" \
  -isystem "$cuda/nvidia/cu13/include" \
  "$here"/{seam,pinned_resource}.cpp "$here/$interface"_*.cpp \
  -Wl,-z,now,--version-script="$here/exports.map" \
  -Wl,--defsym=_ZSt21ios_base_library_initv=0 \
  -L"$ours" -lrmm_rs -ldl -L"$work" -Wl,--no-as-needed -lcudf -Wl,--as-needed -o "$out"
