//===- Npy.cpp - NumPy's file format --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "HostTensor.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"

#include <algorithm>

using namespace mlir;
using namespace mlir::rowq;
using llvm::createStringError;
using llvm::Expected;

static constexpr llvm::StringLiteral kMagic = "\x93NUMPY";

namespace {
struct Header {
  /// Byte order, kind and width, as in "<f4".
  StringRef descr;
  bool isColumnMajor = false;
  SmallVector<int64_t> shape;
};
} // namespace

static bool isMissingFromNumPy(ElementType type) {
  return type == ElementType::BF16 || type == ElementType::F8E4M3FN ||
         type == ElementType::F8E5M2;
}

/// Takes the header off the front of `bytes`.
static std::optional<Header> consumeHeader(StringRef &bytes) {
  // The version says whether the length has two bytes or four.
  if (!bytes.consume_front(kMagic) || bytes.size() < 6 || bytes[0] < 1 ||
      bytes[0] > 3)
    return std::nullopt;
  bool isShort = bytes[0] == 1;
  size_t length = isShort ? llvm::support::endian::read16le(bytes.data() + 2)
                          : llvm::support::endian::read32le(bytes.data() + 2);
  bytes = bytes.drop_front(isShort ? 4 : 6);
  if (length > bytes.size())
    return std::nullopt;
  StringRef text = bytes.take_front(length);
  bytes = bytes.drop_front(length);

  auto getField = [&](StringRef key) { return text.split(key).second.ltrim(); };
  StringRef descr = getField("'descr':"), shape = getField("'shape':");
  StringRef order = getField("'fortran_order':");
  if (!descr.consume_front("'") || !shape.consume_front("(") ||
      !(order.starts_with("True") || order.starts_with("False")))
    return std::nullopt;

  Header header{descr.split('\'').first, order.starts_with("True"), {}};
  while (!shape.consume_front(")")) {
    int64_t size = 0;
    if (shape.consumeInteger(10, size) || size < 0)
      return std::nullopt;
    header.shape.push_back(size);
    shape = shape.ltrim(", ");
  }
  return header;
}

static std::optional<ElementType> parseDescr(StringRef descr,
                                             ElementType expected) {
  uint8_t width = 0;
  if (descr.size() < 3 || !StringRef("<>|=").contains(descr[0]) ||
      descr.drop_front(2).getAsInteger(10, width))
    return std::nullopt;
  char kind = descr[1];
  // ml_dtypes saves e5m2 as a float of one byte, and the others as raw bytes.
  if (isMissingFromNumPy(expected) && width == getByteWidth(expected) &&
      StringRef("iuV").contains(kind))
    return expected;
  if (kind == 'f' && width == 1)
    return ElementType::F8E5M2;
  if (kind == 'b' && width == 1)
    return ElementType::Bool;
  const char *prefix = kind == 'f'   ? "float"
                       : kind == 'i' ? "int"
                       : kind == 'u' ? "uint"
                                     : "";
  return parseElementType(prefix + std::to_string(width * 8));
}

/// The row-major position of the element at column-major `position`.
static int64_t transposePosition(int64_t position, ArrayRef<int64_t> shape) {
  int64_t transposed = 0;
  for (int64_t size : shape) {
    transposed = transposed * size + position % size;
    position /= size;
  }
  return transposed;
}

Expected<HostTensor> rowq::readNpy(StringRef path, ElementType expected) {
  auto fail = [&](const Twine &reason) {
    return createStringError("cannot read '" + path + "': " + reason);
  };
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return fail(file.getError().message());
  StringRef bytes = (*file)->getBuffer();
  std::optional<Header> header = consumeHeader(bytes);
  if (!header)
    return fail("it has no valid .npy header for a plain array");
  std::optional<ElementType> type = parseDescr(header->descr, expected);
  if (!type)
    return fail("its dtype is '" + header->descr + "', expected " +
                getName(expected));

  int64_t width = getByteWidth(*type);
  uint64_t size = width;
  for (int64_t extent : header->shape)
    size = llvm::SaturatingMultiply<uint64_t>(size, extent);
  if (size != bytes.size())
    return fail("it has " + Twine(bytes.size()) + " bytes of data, but " +
                toString(*type, header->shape) + " takes " + Twine(size));
  Expected<HostTensor> tensor = HostTensor::allocate(*type, header->shape);
  if (!tensor)
    return fail(llvm::toString(tensor.takeError()));

  auto *data = static_cast<char *>(tensor->ref.data);
  bool isBigEndian = header->descr[0] == '>';
  llvm::copy(bytes, data);
  if (!isBigEndian && !header->isColumnMajor)
    return tensor;
  for (int64_t i = 0, count = tensor->getNumElements(); i < count; ++i) {
    char *element = data + width * (header->isColumnMajor
                                        ? transposePosition(i, header->shape)
                                        : i);
    std::copy_n(bytes.data() + i * width, width, element);
    if (isBigEndian)
      std::reverse(element, element + width);
  }
  return tensor;
}

llvm::Error rowq::writeNpy(StringRef path, const TensorRef &tensor) {
  // NumPy's kinds are the initials of its type names.
  char kind = isMissingFromNumPy(tensor.type) ? 'u' : getName(tensor.type)[0];
  std::string header;
  llvm::raw_string_ostream text(header);
  text << "{'descr': '<" << kind << getByteWidth(tensor.type)
       << "', 'fortran_order': False, 'shape': (";
  for (int64_t size : tensor.getShape())
    text << size << ", ";
  text << ")}";
  // The magic, the version, the length and a newline count towards alignment.
  text.indent(llvm::offsetToAlignment(kMagic.size() + 5 + header.size(),
                                      llvm::Align(64)))
      << '\n';

  return llvm::writeToOutput(path, [&](raw_ostream &os) {
    os << kMagic << '\1' << '\0';
    llvm::support::endian::write<uint16_t>(os, header.size(),
                                           llvm::endianness::little);
    os << header;
    os.write(static_cast<const char *>(tensor.data), tensor.getNumBytes());
    return llvm::Error::success();
  });
}
