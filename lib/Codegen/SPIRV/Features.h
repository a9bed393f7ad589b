//===- Features.h - What Vulkan calls each SPIR-V capability ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_FEATURES_H
#define ROWQ_FEATURES_H

#include "mlir/Dialect/SPIRV/IR/SPIRVEnums.h"

namespace mlir::rowq {

struct Feature {
  spirv::Capability capability;
  /// What a device must have, for a module with the capability.
  StringLiteral name;
};

/// Every optional capability that kernels use, except `DenormPreserve`, whose
/// feature depends on the width that it is asked for.
inline constexpr Feature kFeatures[] = {
    {spirv::Capability::Int8, "shaderInt8"},
    {spirv::Capability::Int16, "shaderInt16"},
    {spirv::Capability::Int64, "shaderInt64"},
    {spirv::Capability::StorageBuffer8BitAccess, "storageBuffer8BitAccess"},
    {spirv::Capability::StorageBuffer16BitAccess, "storageBuffer16BitAccess"},
    {spirv::Capability::GroupNonUniformShuffle,
     "VK_SUBGROUP_FEATURE_SHUFFLE_BIT"},
    {spirv::Capability::GroupNonUniformShuffle, "computeFullSubgroups"},
    {spirv::Capability::RoundingModeRTE, "shaderRoundingModeRTEFloat32"},
    {spirv::Capability::SignedZeroInfNanPreserve,
     "shaderSignedZeroInfNanPreserveFloat32"},
    {spirv::Capability::Float64, "shaderFloat64"},
    {spirv::Capability::Float64, "shaderRoundingModeRTEFloat64"},
    {spirv::Capability::Float64, "shaderSignedZeroInfNanPreserveFloat64"},
};

} // namespace mlir::rowq

#endif // ROWQ_FEATURES_H
