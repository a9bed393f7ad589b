//===- Formats.cpp - Row formats in Python --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Native.h"

using namespace rowq::python;

template <typename Getter>
static nb::list listFields(const RowqFormat *format, Getter get) {
  nb::list list;
  while (const RowqField *field = get(format, list.size())) {
    nb::dict items;
    items["role"] = field->role;
    items["name"] = field->place;
    items["number"] = field->number;
    items["bits"] = field->bits;
    items["offset"] = field->offset;
    items["is_listed"] = field->isListed;
    items["group"] = field->group;
    items["height"] =
        field->height == ROWQ_DYNAMIC ? nb::none() : nb::cast(field->height);
    items["first_byte"] = field->firstByte;
    items["dtype"] = rowqElementTypeGetName(field->type);
    items["rank"] = field->rank;
    items["width"] = field->width;
    list.append(items);
  }
  return list;
}

static nb::dict describeFormat(const char *attribute) {
  const RowqFormat *parsed = nullptr;
  checkUnlocked([&] { return rowqFormatParse(attribute, &parsed); });
  std::unique_ptr<const RowqFormat, decltype(&rowqFormatDestroy)> format(
      parsed, rowqFormatDestroy);
  nb::dict items;
  items["spelling"] = format->spelling;
  items["spelled_out"] = format->fields;
  items["row_bytes"] = format->rowBytes;
  items["block_columns"] = format->blockColumns;
  items["block_bytes"] = format->blockBytes;
  items["is_plain"] = format->isPlain;
  items["is_writable"] = format->isWritable;
  items["fields"] = listFields(parsed, rowqFormatGetField);
  items["separate"] = listFields(parsed, rowqFormatGetSeparate);
  return items;
}

void rowq::python::bindFormats(nb::module_ &module) {
  module.def("describe_format", describeFormat);
  module.def("list_presets", [] {
    nb::list list;
    while (const char *preset = rowqGetPreset(list.size()))
      list.append(preset);
    return list;
  });
}
