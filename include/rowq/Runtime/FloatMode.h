//===- FloatMode.h - IEEE arithmetic in any process -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each thread has a register that can flush subnormals to zero, round another
// way or trap. `torch.set_flush_denormal` writes it, and so does loading a
// library that was linked with -ffast-math. RowQ's results must not change.
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RUNTIME_FLOATMODE_H
#define ROWQ_RUNTIME_FLOATMODE_H

#include <cstdint>

namespace mlir::rowq {

/// What such a register holds for IEEE's defaults.
struct FloatRegister {
  uint32_t standard;
  /// The bits that only record what has happened.
  uint32_t flags;
};
inline constexpr FloatRegister kMXCSR{0x1f80, 0x3f}, kFPCR{0, 0};

/// Gives this thread IEEE's defaults while it lives. A write to the register is
/// slow, so there is none if the thread has them already.
class StandardFloatMode {
public:
  StandardFloatMode() {
    if (differs())
      write(kRegister.standard);
  }
  ~StandardFloatMode() {
    if (differs())
      write(saved);
  }
  StandardFloatMode(const StandardFloatMode &) = delete;
  StandardFloatMode &operator=(const StandardFloatMode &) = delete;

private:
#ifdef __x86_64__
  using Word = uint32_t;
  static constexpr FloatRegister kRegister = kMXCSR;
  static Word read() { return __builtin_ia32_stmxcsr(); }
  static void write(Word word) {
    asm volatile("ldmxcsr %0" : : "m"(word) : "memory");
  }
#elif defined(__aarch64__)
  using Word = uint64_t;
  static constexpr FloatRegister kRegister = kFPCR;
  static Word read() {
    Word word = 0;
    asm volatile("mrs %0, fpcr" : "=r"(word));
    return word;
  }
  static void write(Word word) {
    asm volatile("msr fpcr, %0" : : "r"(word) : "memory");
  }
#else
#error "RowQ runs on x86-64 and AArch64"
#endif

  bool differs() const {
    return (saved & ~Word{kRegister.flags}) != kRegister.standard;
  }

  Word saved = read();
};

} // namespace mlir::rowq

#endif // ROWQ_RUNTIME_FLOATMODE_H
