//===- Drivers.h - The kinds of device --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_RUNTIME_DRIVERS_H
#define ROWQ_LIB_RUNTIME_DRIVERS_H

#include "rowq/Runtime/Device.h"

namespace mlir::rowq {

llvm::Expected<std::unique_ptr<Device>> openCUDADevice(int ordinal);
llvm::Expected<int> getCurrentCUDAOrdinal();
llvm::Expected<std::unique_ptr<Device>> openVulkanDevice(int ordinal);

} // namespace mlir::rowq

#endif // ROWQ_LIB_RUNTIME_DRIVERS_H
