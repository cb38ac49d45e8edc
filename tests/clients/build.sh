#!/usr/bin/env bash
# Builds the native clients of the C API. With $NVCC set, builds only the librmm client, with its kernels.
# Usage: build.sh FOLDER_WITH_librmm_rs.so FOLDER_WITH_LIBRMM_WHEELS OUTPUT_FOLDER
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
ours=$1 site=$2 out=$3
mkdir -p "$out"
cp "$site/librmm/lib64/librmm.so" "$site/rapids_logger/lib64/librapids_logger.so" \
  "$site/nvidia/cu13/lib/libcudart.so.13" "$out/"

headers=(-I "$here/../../native/ffi/include" -isystem "$JAVA_HOME/include" -isystem "$JAVA_HOME/include/linux")
strict=(-O1 -Wall -Wextra -Werror -pthread "${headers[@]}")
librmm=(-std=c++20 -shared "$here/librmm_client.cpp" -isystem "$site/librmm/include" -I "$site/librmm/include/rapids"
  -isystem "$site/rapids_logger/include" -isystem "$site/nvidia/cu13/include"
  -L"$out" -lrmm -lrapids_logger -l:libcudart.so.13 -Xlinker -rpath="\$ORIGIN" -Xlinker --disable-new-dtags)

if [ -n "${NVCC:-}" ]; then
  "$NVCC" -x cu -arch=compute_75 -cudart none -cudadevrt none -Xcompiler -fPIC "${headers[@]}" "${librmm[@]}" \
    -o "$out/libthrust_client.so"
  exit
fi
# None has a search path for our library: in a JVM they must find the copy that the jar has loaded.
for test in c_api_test driver_test; do
  cc -std=c11 "${strict[@]}" "$here/$test.c" -L"$ours" -lrmm_rs -ldl -o "$out/$test"
done
c++ -std=c++17 -shared -fPIC "${strict[@]}" "$here/jvm_client.cpp" -L"$ours" -lrmm_rs -ldl -o "$out/libjvm_client.so"
c++ -fPIC "${strict[@]}" "${librmm[@]}" -o "$out/librmm_client.so"
