#!/usr/bin/env bash
# Builds the C++ harness for our pool and for librmm. Needs g++, but no CUDA toolkit.
# Usage: build.sh FOLDER_WITH_librmm_rs.so FOLDER_WITH_LIBRMM_WHEELS OUTPUT_FOLDER
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
ours=$1 site=$2 out=$3
mkdir -p "$out"
cp "$site/librmm/lib64/librmm.so" "$site/rapids_logger/lib64/librapids_logger.so" \
  "$site/nvidia/cu13/lib/libcudart.so.13" "$out/"

compile=(g++ -std=c++20 -O2 -DNDEBUG -Wall -Werror -pthread)
link=(-L"$out" -L"$ours" "-Wl,-rpath,\$ORIGIN" "-Wl,--disable-new-dtags")
"${compile[@]}" -c "$here/harness.cpp" -o "$out/harness.o"
"${compile[@]}" -I "$here/../../../native/ffi/include" -isystem "$site/nvidia/cu13/include" \
  "$here/c_api.cpp" "$out/harness.o" "${link[@]}" -lrmm_rs -l:libcudart.so.13 -o "$out/c_api"
"${compile[@]}" -isystem "$site/librmm/include" -isystem "$site/librmm/include/rapids" \
  -isystem "$site/rapids_logger/include" -isystem "$site/nvidia/cu13/include" \
  "$here/librmm.cpp" "$out/harness.o" "${link[@]}" -lrmm -lrapids_logger -l:libcudart.so.13 -o "$out/librmm"
# PyTorch is too large to bundle, so its subject is compiled where it is installed.
cp "$here"/{pytorch.cpp,subject.hpp,cuda_subject.hpp} "$out/"
