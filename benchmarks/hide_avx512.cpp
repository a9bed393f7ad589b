//===- hide_avx512.cpp - Makes FBGEMM see a CPU without AVX-512 -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// FBGEMM's bags of 2 and 4 bits ignore FBGEMM_ENABLE_INSTRUCTIONS and ask these
// functions. `--avx2` preloads this file, so that all of its kernels take the
// path that they take on a CPU with only AVX2.
//
//===----------------------------------------------------------------------===//

namespace fbgemm {
bool fbgemmHasAvx512Support();
bool fbgemmHasAvx512VnniSupport();
} // namespace fbgemm

bool fbgemm::fbgemmHasAvx512Support() { return false; }
bool fbgemm::fbgemmHasAvx512VnniSupport() { return false; }
