//===- Presets.h - Formats that have names ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_IR_PRESETS_H
#define ROWQ_LIB_DIALECT_IR_PRESETS_H

#include "rowq/Dialect/IR/RowQAttrs.h"

namespace mlir::rowq::detail {

struct PlainPreset {
  StringLiteral name;
  PlainFormat format;
};
ArrayRef<PlainPreset> getPlainPresets();

/// A name for the fields of a layout. Several may share a name, if they differ
/// in their separate tensors.
struct Preset {
  StringLiteral name;
  /// Exactly as `printFields` gives them. `$group`, `$scale` and `$zero_point`
  /// stand for the options of those names.
  StringLiteral fields;
  /// The recipes assume GGUF's types of parameters and its order of codes.
  BlockRecipe recipe = BlockRecipe::None;
};
ArrayRef<Preset> getPresets();

/// The preset that `layout` is an instance of, or null.
const Preset *findPreset(const Layout &layout);

/// Parses one of the keys `codes`, `zero`, `scale`, `bias`, `round` and `block`
/// after its `=`. Gives nothing for any other key.
OptionalParseResult parseFields(AsmParser &parser, StringRef key,
                                Layout &layout);
/// Everything in `layout` but its columns and alignment.
std::string printFields(const Layout &layout);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_IR_PRESETS_H
