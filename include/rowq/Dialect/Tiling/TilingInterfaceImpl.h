//===- TilingInterfaceImpl.h - Tiling of rowq ops ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_TILING_TILINGINTERFACEIMPL_H
#define ROWQ_DIALECT_TILING_TILINGINTERFACEIMPL_H

namespace mlir {
class DialectRegistry;

namespace rowq {

/// Gives every rowq op a `TilingInterface`, as docs/compiler.md describes it.
/// `registerCompilerDialects` does this too.
void registerTilingInterfaceExternalModels(DialectRegistry &registry);

} // namespace rowq
} // namespace mlir

#endif // ROWQ_DIALECT_TILING_TILINGINTERFACEIMPL_H
