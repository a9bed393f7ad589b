//===- loads_only.cu - The memory traffic of a batch of bags --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A yardstick for the benchmarks: it reads every byte of every row and writes
// every byte of the output. Rows are a multiple of 16 bytes long.
//
//===----------------------------------------------------------------------===//

#include <stdint.h>

constexpr int kThreads = 128, kRowsInFlight = 8;

// `lanes` threads share a bag. Sizes are in chunks of 16 bytes.
__global__ void __launch_bounds__(kThreads, 4)
    moveBytes(const uint4 *__restrict__ buffer, const int64_t *starts,
              const int *indices, const int *offsets, uint4 *__restrict__ out,
              int tables, int batch, int rowChunks, int outChunks, int lanes) {
  int thread = blockIdx.x * kThreads + threadIdx.x;
  int bag = thread / lanes, lane = thread % lanes;
  if (bag >= tables * batch)
    return;
  const uint4 *table = buffer + starts[bag / batch] / 16;
  int begin = offsets[bag], end = offsets[bag + 1];
  uint4 sum = {};
  for (int chunk = lane; chunk < rowChunks; chunk += lanes) {
    for (int at = begin; at < end; at += kRowsInFlight) {
      uint4 loaded[kRowsInFlight] = {};
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i)
        if (at + i < end)
          loaded[i] = table[int64_t{indices[at + i]} * rowChunks + chunk];
      for (uint4 x : loaded)
        sum = {sum.x ^ x.x, sum.y ^ x.y, sum.z ^ x.z, sum.w ^ x.w};
    }
  }
  out += (int64_t{bag % batch} * tables + bag / batch) * outChunks;
  for (int chunk = lane; chunk < outChunks; chunk += lanes)
    out[chunk] = sum;
}

extern "C" int loadsOnly(const uint4 *buffer, const int64_t *starts,
                         const int *indices, const int *offsets, uint4 *out,
                         cudaStream_t stream, int tables, int batch,
                         int rowBytes, int outBytes, int lanes) {
  int blocks = (tables * batch * lanes + kThreads - 1) / kThreads;
  moveBytes<<<blocks, kThreads, 0, stream>>>(buffer, starts, indices, offsets,
                                             out, tables, batch, rowBytes / 16,
                                             outBytes / 16, lanes);
  return cudaGetLastError();
}
