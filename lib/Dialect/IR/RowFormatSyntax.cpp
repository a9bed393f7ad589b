//===- RowFormatSyntax.cpp - The three ways to spell a row format ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

//   format ::= `<` (preset | `code` `=` code-type | `codes` `=` field)
//              (`,` key (`=` value)?)* `>`
//
// A format prints in the first of these ways that can say it.

#include "Presets.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <map>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

//===----------------------------------------------------------------------===//
// Presets
//===----------------------------------------------------------------------===//

/// What follows a preset's name: `group`, and the name of each separate tensor.
/// Each has a value where the preset leaves one open, and is otherwise empty.
using Options = std::map<std::string, std::string>;

static constexpr StringLiteral kOptionNames[] = {
    "group", "scale", "tensor_scale", "zero_point", "bias"};

static constexpr StringLiteral kOptionTypes[] = {"f32", "f16", "bf16"};

static bool isOpen(const Preset &preset, StringRef option) {
  return preset.fields.contains(("$" + option).str());
}

static bool takes(const Preset &preset, StringRef option) {
  return isOpen(preset, option) ||
         preset.fields.contains((" in " + option).str());
}

static bool fits(const Preset &preset, const Options &options) {
  return llvm::all_of(kOptionNames, [&](StringRef name) {
    auto given = options.find(name.str());
    if (given == options.end())
      return !takes(preset, name);
    return takes(preset, name) && isOpen(preset, name) != given->second.empty();
  });
}

static std::string instantiate(const Preset &preset, const Options &options) {
  std::string text = preset.fields.str();
  for (const auto &[name, value] : options)
    for (size_t at; (at = text.find("$" + name)) != std::string::npos;)
      text.replace(at, 1 + name.size(), value);
  return text;
}

static Options getOptions(const Preset &preset, const Layout &layout) {
  Options options;
  for (const Field *field : layout.getSeparate()) {
    StringRef name = stringifyPlace(field->place);
    StringRef type = stringifyNumber(field->number);
    options[name.str()] =
        isOpen(preset, name) && llvm::is_contained(kOptionTypes, type) ? type
                                                                       : "";
    if (field->place == Place::Scale && isOpen(preset, "group"))
      options["group"] = std::to_string(field->group);
  }
  return options;
}

static std::string printOptions(const Options &options) {
  std::string text;
  for (StringRef name : kOptionNames)
    if (auto given = options.find(name.str()); given != options.end())
      text += ", " + given->first +
              (given->second.empty() ? "" : " = " + given->second);
  return text;
}

static std::string printUsage(const Preset &preset) {
  Options wanted;
  for (StringRef option : kOptionNames)
    if (takes(preset, option))
      wanted[option.str()] = isOpen(preset, option) ? "..." : "";
  return preset.name.str() + printOptions(wanted);
}

std::vector<std::string> RowFormatAttr::listPresets() {
  std::vector<std::string> all;
  for (const PlainPreset &preset : getPlainPresets())
    all.push_back(preset.name.str());
  llvm::append_range(all, llvm::map_range(getPresets(), printUsage));
  return all;
}

const Preset *rowq::detail::findPreset(const Layout &layout) {
  std::string fields = printFields(layout);
  for (const Preset &preset : getPresets())
    if (Options options = getOptions(preset, layout);
        fits(preset, options) && instantiate(preset, options) == fields)
      return &preset;
  return nullptr;
}

static ParseResult parseOption(AsmParser &parser, StringRef key,
                               std::string &value) {
  if (failed(parser.parseOptionalEqual()))
    return success();
  SMLoc loc = parser.getCurrentLocation();
  if (key == "group") {
    int64_t group = 0;
    if (parser.parseInteger(group))
      return failure();
    if (group < 1 || group > kMaxBlockSize)
      return parser.emitError(loc) << "expected a group of 1 to "
                                   << kMaxBlockSize << ", found " << group;
    value = std::to_string(group);
    return success();
  }
  StringRef type;
  if (parser.parseKeyword(&type))
    return failure();
  if (!llvm::is_contained(kOptionTypes, type))
    return parser.emitError(loc) << "expected f32, f16 or bf16 for '" << key
                                 << "', found '" << type << "'";
  value = type;
  return success();
}

/// The fields of the preset `name` that takes just these `options`.
static FailureOr<Layout> expandPreset(AsmParser &parser, SMLoc loc,
                                      StringRef name, const Options &options) {
  SmallVector<std::string> choices;
  for (const Preset &preset : getPresets()) {
    if (preset.name != name)
      continue;
    if (fits(preset, options)) {
      std::string text = "#rowq.row_format<" + instantiate(preset, options) +
                         ", columns = " + std::to_string(kMaxColumns) + ">";
      return cast<RowFormatAttr>(parseAttribute(text, parser.getContext()))
          .getLayout();
    }
    choices.push_back("'" + printUsage(preset) + "'");
  }
  return parser.emitError(loc)
         << "expected " << llvm::join(choices, " or ") << ", found '" << name
         << printOptions(options) << "'";
}

static SmallVector<StringRef> getPresetNames() {
  llvm::SmallSetVector<StringRef, 8> names;
  for (const PlainPreset &preset : getPlainPresets())
    names.insert(preset.name);
  for (const Preset &preset : getPresets())
    names.insert(preset.name);
  return SmallVector<StringRef>(names.getArrayRef());
}

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

namespace {
class FormatParser {
public:
  explicit FormatParser(AsmParser &parser)
      : parser(parser), start(parser.getCurrentLocation()) {}

  Attribute parse();

private:
  /// Parses the keys up to the end. `parseKey` gives nothing for one that it
  /// does not know, and `known` then says what would do.
  ParseResult parseKeys(StringRef known,
                        function_ref<OptionalParseResult(StringRef)> parseKey);
  Attribute parsePlain(PlainFormat plain, bool isPreset);
  Attribute parsePreset(StringRef name);
  Attribute parseLayout();
  Attribute finish(Layout layout);

  AsmParser &parser;
  SMLoc start;
  int64_t columns = 0, align = 1;
  llvm::StringSet<> seen;
};
} // namespace

ParseResult
FormatParser::parseKeys(StringRef known,
                        function_ref<OptionalParseResult(StringRef)> parseKey) {
  while (succeeded(parser.parseOptionalComma())) {
    SMLoc loc = parser.getCurrentLocation();
    StringRef key;
    if (parser.parseKeyword(&key))
      return failure();
    if (!seen.insert(key).second)
      return parser.emitError(loc) << "'" << key << "' is given twice";
    OptionalParseResult result =
        key != "columns" && key != "align"
            ? parseKey(key)
            : failure(parser.parseEqual() ||
                      parser.parseInteger(key == "align" ? align : columns));
    if (!result.has_value())
      return parser.emitError(loc)
             << "expected " << known << ", found '" << key << "'";
    if (failed(*result))
      return failure();
  }
  if (parser.parseGreater())
    return failure();
  if (!seen.contains("columns"))
    return parser.emitError(start, "expected 'columns' in the row format");
  return success();
}

Attribute FormatParser::parsePlain(PlainFormat plain, bool isPreset) {
  auto parseKey = [&](StringRef key) -> OptionalParseResult {
    if (isPreset)
      return std::nullopt;
    if (key == "params_first" || key == "high_first") {
      (key == "high_first" ? plain.highFirst : plain.paramsFirst) = true;
      return success();
    }
    if (key != "params")
      return std::nullopt;
    SMLoc loc = parser.getCurrentLocation();
    FloatType type;
    if (parser.parseEqual() || parser.parseType(type))
      return failure();
    std::optional<Field> field = Field::get(type, /*isUnsigned=*/false);
    if (!field)
      return parser.emitError(loc)
             << "expected f32 or f16 parameters, found " << type;
    plain.params = field->number;
    return success();
  };
  if (parseKeys(isPreset ? "'columns' or 'align' after a preset"
                         : "'columns', 'align', 'params', 'params_first' or "
                           "'high_first'",
                parseKey) ||
      failed(plain.verify([&] { return parser.emitError(start); })))
    return {};
  return finish(plain.getLayout(std::clamp<int64_t>(columns, 1, kMaxColumns)));
}

Attribute FormatParser::parsePreset(StringRef name) {
  Options options;
  auto parseKey = [&](StringRef key) -> OptionalParseResult {
    if (!llvm::is_contained(kOptionNames, key))
      return std::nullopt;
    return parseOption(parser, key, options[key.str()]);
  };
  if (parseKeys("'columns', 'align', 'group' or the name of a separate tensor",
                parseKey))
    return {};
  FailureOr<Layout> layout = expandPreset(parser, start, name, options);
  return failed(layout) ? Attribute() : finish(*layout);
}

Attribute FormatParser::parseLayout() {
  Layout layout;
  seen.insert("codes");
  auto parseKey = [&](StringRef key) {
    return parseFields(parser, key, layout);
  };
  if (failed(*parseKey("codes")) ||
      parseKeys("'columns', 'align', 'zero', 'scale', 'bias', 'round' or "
                "'block'",
                parseKey))
    return {};
  return finish(layout);
}

Attribute FormatParser::finish(Layout layout) {
  layout.columns = columns;
  layout.align = align;
  return parser.getChecked<RowFormatAttr>(start, parser.getContext(), layout);
}

Attribute FormatParser::parse() {
  StringRef name;
  if (parser.parseLess())
    return {};
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseKeyword(&name))
    return {};
  if (name == "codes")
    return parseLayout();
  if (name == "code") {
    if (parser.parseEqual())
      return {};
    FailureOr<CodeType> code = FieldParser<CodeType>::parse(parser);
    return failed(code) ? Attribute() : parsePlain({*code}, /*isPreset=*/false);
  }
  for (const PlainPreset &preset : getPlainPresets())
    if (preset.name == name)
      return parsePlain(preset.format, /*isPreset=*/true);
  SmallVector<StringRef> names = getPresetNames();
  if (llvm::is_contained(names, name))
    return parsePreset(name);
  parser.emitError(loc) << "expected " << llvm::join(names, ", ")
                        << ", 'codes =' or 'code =', found '" << name << "'";
  return {};
}

Attribute RowFormatAttr::parse(AsmParser &parser, Type) {
  return FormatParser(parser).parse();
}

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

/// What is printed before the columns, and what after.
static std::pair<std::string, std::string> spell(RowFormatAttr format) {
  const Layout &layout = format.getLayout();
  std::optional<PlainFormat> plain = format.getPlain();
  if (!plain) {
    if (const Preset *preset = findPreset(layout))
      return {preset->name.str(), printOptions(getOptions(*preset, layout))};
    return {printFields(layout), ""};
  }
  for (const PlainPreset &preset : getPlainPresets())
    if (preset.format.getLayout(layout.columns) ==
        plain->getLayout(layout.columns))
      return {preset.name.str(), ""};
  std::string rest;
  if (plain->params)
    rest = ", params = " + stringifyNumber(*plain->params).str();
  rest += plain->paramsFirst ? ", params_first" : "";
  rest += plain->highFirst ? ", high_first" : "";
  return {"code = " + stringifyCodeType(plain->code).str(), rest};
}

std::string RowFormatAttr::getSpelling() const {
  auto [head, rest] = spell(*this);
  return head + rest;
}

std::string RowFormatAttr::getFields() const {
  return printFields(getLayout());
}

void RowFormatAttr::print(AsmPrinter &printer) const {
  auto [head, rest] = spell(*this);
  printer << '<' << head << ", columns = " << getColumns() << rest;
  if (getAlign() != 1)
    printer << ", align = " << getAlign();
  printer << '>';
}
