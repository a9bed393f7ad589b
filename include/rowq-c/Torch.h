//===- Torch.h - RowQ's ops in libtorch ---------------------------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For a program that runs an AOTInductor package or a TorchScript module with
// no Python in it. Link with libRowQTorch.so and libtorch 2.10 or later. See
// docs/recommenders.md.
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_C_TORCH_H
#define ROWQ_C_TORCH_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Defines the ops `rowq::*` for CPU tensors. Call it before loading a model;
/// further calls do nothing. It gives false if libtorch refuses, as it does
/// where `import rowq.torch` has defined them already.
bool rowqRegisterTorchOps(void); // NOLINT(modernize-redundant-void-arg)

#ifdef __cplusplus
}
#endif

#endif // ROWQ_C_TORCH_H
