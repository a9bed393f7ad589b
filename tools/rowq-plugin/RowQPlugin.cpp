//===- RowQPlugin.cpp - RowQ as a plugin for mlir-opt ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "rowq/Pipelines/Registration.h"

using namespace mlir;

extern "C" LLVM_ATTRIBUTE_WEAK DialectPluginLibraryInfo
mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "RowQ", ROWQ_VERSION,
          [](DialectRegistry *registry) {
            rowq::registerCompilerDialects(*registry);
            rowq::registerPassesAndPipelines();
          }};
}

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "RowQ", ROWQ_VERSION,
          rowq::registerPassesAndPipelines};
}
