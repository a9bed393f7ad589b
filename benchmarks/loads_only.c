//===- loads_only.c - The memory traffic of a bag, and nothing else -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A yardstick for the benchmarks: it reads every byte of every row and writes
// every byte of the output. Build it with -fopenmp -DROW_BYTES=...
// -DOUT_BYTES=...
//
//===----------------------------------------------------------------------===//

#include <stdint.h>
#include <string.h>

#ifdef __AVX512F__
enum { kWidest = 64 };
#else
enum { kWidest = 32 };
#endif

// The widest load that fits in a row. The last one overlaps the one before.
enum {
  kLine = 64,
  kStep = ROW_BYTES >= kWidest ? kWidest
          : ROW_BYTES >= 32    ? 32
          : ROW_BYTES >= 16    ? 16
                               : 4,
};
typedef uint32_t Chunk __attribute__((vector_size(kStep)));

// Rows that are prefetched from farther go to L2 first, and from near to L1.
enum { kFarthestInL1 = 32, kNear = 8 };
#define PREFETCH_ROW(row, locality)                                            \
  for (int at = 0; at < ROW_BYTES - 1; at += kLine)                            \
    __builtin_prefetch((row) + at, 0, locality);                               \
  __builtin_prefetch((row) + ROW_BYTES - 1, 0, locality)

static void loadBags(const char *table, const int32_t *indices,
                     const int32_t *offsets, int64_t bags, char *out,
                     int64_t ahead) {
  int64_t count = offsets[bags];
  for (int64_t bag = 0; bag < bags; ++bag, out += OUT_BYTES) {
    Chunk sum = {0}, chunk;
    for (int64_t i = offsets[bag], end = offsets[bag + 1]; i < end; ++i) {
      if (ahead != 0 && i + ahead < count) {
        const char *next = table + (int64_t)indices[i + ahead] * ROW_BYTES;
        if (ahead <= kFarthestInL1) {
          PREFETCH_ROW(next, 3);
        } else {
          PREFETCH_ROW(next, 2);
          PREFETCH_ROW(table + (int64_t)indices[i + kNear] * ROW_BYTES, 3);
        }
      }
      const char *row = table + (int64_t)indices[i] * ROW_BYTES;
      Chunk folded;
      memcpy(&folded, row + ROW_BYTES - kStep, kStep);
#pragma GCC unroll 16
      for (int at = 0; at < ROW_BYTES - kStep; at += kStep) {
        memcpy(&chunk, row + at, kStep);
        folded ^= chunk;
      }
      sum ^= folded;
    }
    for (int at = 0; at + kStep <= OUT_BYTES; at += kStep)
      memcpy(out + at, &sum, kStep);
    memcpy(out + OUT_BYTES / kStep * kStep, &sum, OUT_BYTES % kStep);
  }
}

void loadsOnly(const char *table, const int32_t *indices,
               const int32_t *offsets, int64_t bags, char *out, int64_t ahead,
               int64_t threads) {
#pragma omp parallel for num_threads(threads)
  for (int64_t thread = 0; thread < threads; ++thread) {
    int64_t first = bags * thread / threads,
            end = bags * (thread + 1) / threads;
    loadBags(table, indices, offsets + first, end - first,
             out + first * OUT_BYTES, ahead);
  }
}
