//===- Presets.cpp - Formats that have names ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A format is a line of this file. The lowering, the interpreter, the C API and
// Python all work from its description, whose syntax is that of
// `#rowq.row_format`.

#include "Presets.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static constexpr PlainPreset kPlainPresets[] = {
    {"int8", {CodeType::U8, Number::F32}},
    {"int4", {CodeType::U4, Number::F16}},
    {"int2", {CodeType::U2, Number::F16}},
    {"tbe_int8", {CodeType::U8, Number::F16, /*paramsFirst=*/true}},
    {"tbe_int4", {CodeType::U4, Number::F16, /*paramsFirst=*/true}},
    {"tbe_int2", {CodeType::U2, Number::F16, /*paramsFirst=*/true}},
    {"fp8", {CodeType::E4M3, Number::F32}},
    {"et_int4",
     {CodeType::I4, std::nullopt, /*paramsFirst=*/false, /*highFirst=*/true}},
    {"et_int2", {CodeType::I2}},
    {"float32", {CodeType::F32}},
    {"float16", {CodeType::F16}},
    {"bfloat16", {CodeType::BF16}},
};

// GGUF's two lists of values. The second is twice e2m1, without its -0.
#define NONLINEAR                                                              \
  "u4 of [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, "   \
  "89, 113]"
#define DOUBLE_E2M1                                                            \
  "u4 of [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]"
#define GGUF_NVFP4                                                             \
  "codes = " DOUBLE_E2M1 " at 4 [8:8, 2:4, 4:64], "                            \
  "scale = half_ue4m3 per 16 at 0"
// The 6-bit scales and minimums that Q4_K and Q5_K share.
#define K_PARAMS                                                               \
  "scale = f16 at 0 * u6 per 32 at 4 [4:8, 2:64] high 2 at 4 bit 4 [4:8, "     \
  "2:2], bias = -f16 at 2 * u6 per 32 at 8 [4:8, 2:36] high 2 at 8 bit 4 "     \
  "[4:8, 2:2], block = 256"
#define TENSOR_SCALE " * f32 rows ? in tensor_scale"
#define GROUP_SCALE "$scale per $group in scale"

#define SYMMETRIC(codes) "codes = " codes " at 0, scale = " GROUP_SCALE
#define PACKED_ZERO(codes)                                                     \
  "codes = " codes " at 0, zero = " codes " per $group in zero_point, "        \
  "scale = " GROUP_SCALE
#define FLOAT_ZERO(codes)                                                      \
  SYMMETRIC(codes)                                                             \
  ", bias = -$zero_point per $group in zero_point * " GROUP_SCALE              \
  ", round = f32"
#define MLX(codes)                                                             \
  SYMMETRIC(codes) ", bias = $scale per $group in bias, round = $scale"

static constexpr Preset kPresets[] = {
    // GGUF.
    {"q8_0", "codes = i8 at 2, scale = f16 at 0, block = 32",
     BlockRecipe::AbsMax},
    {"q4_0", "codes = u4 - 8 at 2 [16:8, 2:4], scale = f16 at 0, block = 32",
     BlockRecipe::Peak},
    {"q4_1",
     "codes = u4 at 4 [16:8, 2:4], scale = f16 at 0, bias = f16 at 2, "
     "block = 32",
     BlockRecipe::MinMax},
    {"q5_0",
     "codes = u5 - 16 at 6 [16:8, 2:4] high 1 at 2, scale = f16 at 0, "
     "block = 32",
     BlockRecipe::Peak},
    {"q5_1",
     "codes = u5 at 8 [16:8, 2:4] high 1 at 4, scale = f16 at 0, "
     "bias = f16 at 2, block = 32",
     BlockRecipe::MinMax},
    {"q2_k", "codes = u2 at 16 [32:8, 4:2, 2:256], "
             "scale = f16 at 80 * u4 per 16 at 0 [16:8], "
             "bias = -f16 at 82 * u4 per 16 at 0 bit 4 [16:8], block = 256"},
    {"q3_k",
     "codes = u3 - 4 at 32 [32:8, 4:2, 2:256] high 1 at 0 [32:8, 8:1], "
     "scale = f16 at 108 * u6 - 32 per 16 at 96 [8:8, 2:4] high 2 at 104 "
     "[4:8, 4:2], block = 256"},
    {"q4_k", "codes = u4 at 16 [32:8, 2:4, 4:256], " K_PARAMS},
    {"q5_k", "codes = u5 at 48 [32:8, 2:4, 4:256] high 1 at 16 [32:8, "
             "8:1], " K_PARAMS},
    {"q6_k", "codes = u6 - 32 at 0 [64:8, 2:4, 2:512] high 2 at 128 [32:8, "
             "4:2, 2:256], scale = f16 at 208 * i8 per 16 at 192, block = 256"},
    {"iq4_nl",
     "codes = " NONLINEAR " at 2 [16:8, 2:4], scale = f16 at 0, block = 32"},
    {"iq4_xs", "codes = " NONLINEAR " at 8 [16:8, 2:4, 8:128], scale = f16 at "
               "0 * u6 - 32 per 32 at 4 high 2 at 2, block = 256"},
    {"mxfp4",
     "codes = " DOUBLE_E2M1
     " at 1 [16:8, 2:4], scale = half_e8m0 at 0, block = 32",
     BlockRecipe::PowerOf2},
    {"nvfp4", GGUF_NVFP4 ", block = 64"},
    {"nvfp4", GGUF_NVFP4 TENSOR_SCALE ", block = 64"},

    // MX and NVFP4 with their scales apart.
    {"mxfp4", "codes = e2m1 at 0, scale = e8m0 per 32 in scale"},
    {"mxfp8", "codes = e4m3 at 0, scale = e8m0 per 32 in scale"},
    {"mxfp8_e5m2", "codes = e5m2 at 0, scale = e8m0 per 32 in scale"},
    {"nvfp4", "codes = e2m1 at 0, scale = e4m3 per 16 in scale"},
    {"nvfp4", "codes = e2m1 at 0, scale = e4m3 per 16 in scale" TENSOR_SCALE},

    // ONNX Runtime's tables of bytes.
    {"ort_int8", SYMMETRIC("u8 - 128")},
    {"ort_int8", PACKED_ZERO("u8")},
    {"ort_int4", SYMMETRIC("u4 - 8")},
    {"ort_int4", PACKED_ZERO("u4")},
    {"ort_int4", FLOAT_ZERO("u4")},
    {"ort_int2", SYMMETRIC("u2 - 2")},
    {"ort_int2", PACKED_ZERO("u2")},
    {"ort_int2", FLOAT_ZERO("u2")},
    // Its tables of ONNX's own 4-bit types, whose zero point is 0 by default.
    {"onnx_int4", SYMMETRIC("i4")},
    {"onnx_int4", PACKED_ZERO("i4")},
    {"onnx_uint4", SYMMETRIC("u4")},
    {"onnx_uint4", PACKED_ZERO("u4")},

    // MLX's affine groups.
    {"mlx_int2", MLX("u2")},
    {"mlx_int3", MLX("u3")},
    {"mlx_int4", MLX("u4")},
    {"mlx_int5", MLX("u5")},
    {"mlx_int6", MLX("u6")},
    {"mlx_int8", MLX("u8")},
};

ArrayRef<PlainPreset> rowq::detail::getPlainPresets() { return kPlainPresets; }

ArrayRef<Preset> rowq::detail::getPresets() { return kPresets; }
