//===- Formats.cpp - Describing row formats to C --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include "mlir/AsmParser/AsmParser.h"
#include "rowq/Compiler/Compiler.h"
#include "rowq/Dialect/IR/RowQAttrs.h"
#include "rowq/Dialect/IR/RowQDialect.h"
#include "rowq/Limits/Limits.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/StringSaver.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// A description, with all that it points to.
struct OwnedFormat : RowqFormat {
  const char *save(const Twine &text) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it ends in 0.
    return llvm::StringSaver(strings).save(text).data();
  }

  llvm::BumpPtrAllocator strings;
  SmallVector<RowqField> entries;
};
} // namespace

/// Calls `use` with the format that `attribute` spells.
static RowqError *withFormat(const char *attribute,
                             function_ref<RowqError *(RowFormatAttr)> use) {
  if (llvm::Error excess = checkText(attribute))
    return capi::fail(RowqErrorValue, llvm::toString(std::move(excess)));
  // Without threads, so that the process can fork.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<RowQDialect>();
  std::string message = "expected a #rowq.row_format attribute";
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { message = diagnostic.str(); });
  auto parsed = dyn_cast_if_present<RowFormatAttr>(
      computeOnLargeStack([&] { return parseAttribute(attribute, &context); }));
  return parsed ? use(parsed) : capi::fail(RowqErrorValue, message);
}

RowqError *rowqExecutableCheckRowFormat(const RowqExecutable *executable,
                                        size_t function, size_t argument,
                                        const char *attribute) {
  ArrayRef<Signature> functions = capi::unwrap(executable).getFunctions();
  if (function >= functions.size() ||
      argument >= functions[function].arguments.size())
    return capi::fail(RowqErrorValue,
                      llvm::formatv("there is no argument {0} of function {1}",
                                    argument, function));
  return withFormat(attribute, [&](RowFormatAttr parsed) -> RowqError * {
    std::string given = getLayoutName(parsed);
    for (StringRef read : functions[function].arguments[argument].rowFormats)
      if (read != given)
        return capi::fail(
            RowqErrorValue,
            llvm::formatv("argument {0} of '{1}' holds {2}, but is read as {3}",
                          argument, functions[function].name, given, read));
    return nullptr;
  });
}

RowqError *rowqDescribeRowFormat(const char *attribute, RowqRowFormat *format) {
  return withFormat(attribute, [&](RowFormatAttr parsed) -> RowqError * {
    if (!parsed.getPlain())
      return capi::fail(RowqErrorValue,
                        "'" + parsed.getSpelling() +
                            "' is not a plain format: use rowqFormatParse");
    const char *paramType = "";
    if (parsed.hasScale())
      paramType = parsed.getParamType().isF16() ? "f16" : "f32";
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a literal.
    *format = {stringifyCodeType(parsed.getCode()).data(),
               paramType,
               parsed.getNumParams(),
               parsed.getColumns(),
               parsed.getAlign(),
               parsed.getRowBytes()};
    return nullptr;
  });
}

static RowqElementType getElementType(const Field &field) {
  switch (field.number) {
  case Number::E4M3:
    return RowqF8E4M3FN;
  case Number::E5M2:
    return RowqF8E5M2;
  case Number::F16:
    return RowqF16;
  case Number::BF16:
    return RowqBF16;
  case Number::F32:
    return RowqF32;
  case Number::F64:
    return RowqF64;
  default:
    break;
  }
  // Entries that share bytes make those bytes neither positive nor negative.
  bool isSigned = field.number == Number::Signed && field.getBits() >= 8;
  switch (field.getBits()) {
  case 16:
    return isSigned ? RowqI16 : RowqU16;
  case 32:
    return isSigned ? RowqI32 : RowqU32;
  case 64:
    return isSigned ? RowqI64 : RowqU64;
  default:
    return isSigned ? RowqI8 : RowqU8;
  }
}

static void addField(OwnedFormat &format, const Layout &layout, StringRef role,
                     const Field &field) {
  RowqField &added = format.entries.emplace_back();
  added.role = format.save(role);
  added.place = format.save(stringifyPlace(field.place));
  added.bits = field.getBits();
  added.number =
      format.save(stringifyNumber(field.number) +
                  (field.isInteger() ? std::to_string(added.bits) : ""));
  if (field.number == Number::Centered)
    added.offset = int64_t{1} << (added.bits - 1);
  added.isListed = !field.values.empty();
  added.group = layout.getGroup(field);
  added.height = field.height == kWholeDim ? ROWQ_DYNAMIC : field.height;
  added.firstByte = layout.locate(field, field.planes.front(), 0).byte;
  added.type = field.place == Place::Row ? RowqU8 : getElementType(field);
  added.rank = field.height == kWholeDim && field.group == kWholeDim ? 0 : 2;
  added.width = layout.getRowBytes(field) / rowqElementTypeGetSize(added.type);
}

static OwnedFormat *describe(RowFormatAttr parsed) {
  const Layout &layout = parsed.getLayout();
  auto *format = new OwnedFormat();
  format->spelling = format->save(parsed.getSpelling());
  format->fields = format->save(parsed.getFields());
  format->columns = layout.columns;
  format->align = layout.align;
  format->rowBytes = layout.getRowBytes();
  format->blockColumns = layout.getBlockColumns();
  format->blockBytes = layout.getBlockBytes();
  format->isPlain = parsed.getPlain().has_value();
  format->isWritable = format->isPlain
                           ? parsed.hasScale()
                           : parsed.getBlockRecipe() != BlockRecipe::None;
  addField(*format, layout, "codes", layout.codes);
  for (auto [role, fields] :
       {std::pair("zero", &layout.zero), std::pair("scale", &layout.scale),
        std::pair("bias", &layout.bias)})
    for (const Field &field : *fields)
      addField(*format, layout, role, field);
  return format;
}

RowqError *rowqFormatParse(const char *attribute, const RowqFormat **format) {
  return withFormat(attribute, [&](RowFormatAttr parsed) -> RowqError * {
    *format = describe(parsed);
    return nullptr;
  });
}

const RowqField *rowqFormatGetField(const RowqFormat *format, size_t index) {
  ArrayRef<RowqField> all = static_cast<const OwnedFormat *>(format)->entries;
  return index < all.size() ? &all[index] : nullptr;
}

const RowqField *rowqFormatGetSeparate(const RowqFormat *format, size_t index) {
  ArrayRef<RowqField> all = static_cast<const OwnedFormat *>(format)->entries;
  for (Place place : kSeparatePlaces) {
    const RowqField *found = llvm::find_if(all, [&](const RowqField &field) {
      return stringifyPlace(place) == field.place;
    });
    if (found != all.end() && index-- == 0)
      return found;
  }
  return nullptr;
}

void rowqFormatDestroy(const RowqFormat *format) {
  delete static_cast<const OwnedFormat *>(format);
}

const char *rowqGetPreset(size_t index) {
  static const auto *presets =
      new std::vector<std::string>(RowFormatAttr::listPresets());
  return index < presets->size() ? (*presets)[index].c_str() : nullptr;
}
