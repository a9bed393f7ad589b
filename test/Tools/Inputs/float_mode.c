// Calls a kernel from a thread that flushes subnormals and rounds upward.

#include "decode.h"

enum { Count = 1 << 22 };
static int16_t codes[Count];
static float expected[Count], found[Count];
static volatile float scale = 1e-39F;

static void changeMode(void) {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0xc040);
#else
  __asm__ volatile("msr fpcr, %0" : : "r"(UINT64_C(0x1400000)) : "memory");
#endif
}

int main(void) {
  for (int i = 0; i < Count; ++i) {
    codes[i] = (int16_t)(i % 30000);
    expected[i] = codes[i] * scale;
  }
  changeMode();
  float given = scale;
  RowqStatus status = decode_run(codes, Count, &given, found, Count, NULL);
  // This thread would take subnormal floats for equal, so bits are compared.
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
  int order = memcmp(found, expected, sizeof found);
  printf("kernel: status %d, %s\n", status, order == 0 ? "exact" : "differs");
  printf("caller: %s\n", scale * 1e30F == 0 ? "flushes" : "does not flush");
}
