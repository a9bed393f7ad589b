//===- read_limit.c - Reads a table, and does nothing else ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A yardstick for the benchmarks: the most that a product can hope for.

#include <stdint.h>
#include <string.h>

typedef uint64_t Line __attribute__((vector_size(64)));

// Reads `streams` far-apart parts at once, and prefetches `ahead` bytes in
// each.
uint64_t readAll(const uint8_t *table, int64_t bytes, int64_t streams,
                 int64_t ahead) {
  int64_t part = bytes / streams / 64 * 64;
  Line sum = {0};
  for (int64_t at = 0; at < part; at += 64) {
    for (int64_t stream = 0; stream < streams; ++stream) {
      const uint8_t *next = table + stream * part + at;
      Line line;
      memcpy(&line, next, sizeof line);
      sum ^= line;
      if (ahead)
        __builtin_prefetch(next + ahead);
    }
  }
  uint64_t total = 0;
  for (int i = 0; i < 8; ++i)
    total ^= sum[i];
  return total;
}
