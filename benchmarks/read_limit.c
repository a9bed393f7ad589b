//===- read_limit.c - Reads a table, and does nothing else ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A yardstick for the benchmarks: the most that a product can hope for.

#include <stdint.h>
#include <string.h>

// GCC keeps a vector on the stack if it is wider than the registers.
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
typedef uint64_t Vector __attribute__((vector_size(VECTOR_BYTES)));

// Reads `streams` far-apart parts at once, and prefetches `ahead` bytes in
// each.
uint64_t readAll(const uint8_t *table, int64_t bytes, int64_t streams,
                 int64_t ahead) {
  int64_t part = bytes / streams / 64 * 64;
  Vector sum = {0};
  for (int64_t at = 0; at < part; at += 64) {
    for (int64_t stream = 0; stream < streams; ++stream) {
      const uint8_t *next = table + stream * part + at;
      for (int offset = 0; offset < 64; offset += VECTOR_BYTES) {
        Vector read;
        memcpy(&read, next + offset, sizeof read);
        sum ^= read;
      }
      if (ahead)
        __builtin_prefetch(next + ahead);
    }
  }
  uint64_t total = 0;
  for (int i = 0; i < VECTOR_BYTES / 8; ++i)
    total ^= sum[i];
  return total;
}
