// What the peers have in common: CUDA's runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

#include "subject.hpp"

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

inline cudaStream_t raw(Stream stream) { return reinterpret_cast<cudaStream_t>(stream); }

struct CudaSubject : Subject {
  Stream create_stream() override {
    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return reinterpret_cast<Stream>(stream);
  }
};
