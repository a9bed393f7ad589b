//===- Program.cpp - What the compiler produces ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Runtime/Program.h"

#include "rowq/Support/Fault.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/xxhash.h"

using namespace mlir::rowq;
using llvm::StringRef;

// The serialized form is the magic, a checksum of all that follows it, the
// version and the fields. An integer is 8 little-endian bytes; a string or a
// list starts with its length.
static constexpr llvm::StringLiteral kMagic = "RowQProg";
static constexpr llvm::StringLiteral kVersion = ROWQ_VERSION;

namespace {
class Writer {
public:
  void write(int64_t value) {
    llvm::support::endian::write(os, value, llvm::endianness::little);
  }
  void write(const std::string &text) {
    write(static_cast<int64_t>(text.size()));
    os << text;
  }
  void write(const TensorSpec &spec) {
    write(static_cast<int64_t>(spec.type));
    write(int64_t{spec.isScalar});
    writeList(spec.shape);
    writeList(spec.rowFormats);
  }
  void write(const Signature &signature) {
    write(signature.name);
    writeList(signature.arguments);
    writeList(signature.results);
  }
  template <typename List>
  void writeList(const List &list) {
    write(static_cast<int64_t>(list.size()));
    for (const auto &element : list)
      write(element);
  }

  const std::string &getBytes() const { return bytes; }

private:
  std::string bytes;
  llvm::raw_string_ostream os{bytes};
};

/// Mirrors `Writer`. Each function returns whether it succeeded.
class Reader {
public:
  explicit Reader(StringRef bytes) : rest(bytes) {}

  bool read(int64_t &value) {
    if (rest.size() < sizeof(value))
      return false;
    value = static_cast<int64_t>(llvm::support::endian::read64le(rest.data()));
    rest = rest.drop_front(sizeof(value));
    return true;
  }
  bool read(std::string &text) {
    int64_t size = 0;
    if (!read(size) || static_cast<uint64_t>(size) > rest.size())
      return false;
    text = rest.take_front(size).str();
    rest = rest.drop_front(size);
    return true;
  }
  bool read(TensorSpec &spec) {
    int64_t type = 0, isScalar = 0;
    if (!read(type) || !read(isScalar) || type < 0 ||
        type > static_cast<int64_t>(ElementType::F64))
      return false;
    spec.type = static_cast<ElementType>(type);
    spec.isScalar = isScalar != 0;
    return readList(spec.shape) && spec.shape.size() <= TensorRef::kMaxRank &&
           readList(spec.rowFormats);
  }
  bool read(Signature &signature) {
    return read(signature.name) && readList(signature.arguments) &&
           readList(signature.results);
  }
  template <typename List>
  bool readList(List &list) {
    int64_t size = 0;
    if (!read(size))
      return false;
    for (int64_t i = 0; i < size; ++i)
      if (!read(list.emplace_back()))
        return false;
    return true;
  }

  StringRef getRest() const { return rest; }

private:
  StringRef rest;
};
} // namespace

static int64_t getChecksum(StringRef bytes) {
  return static_cast<int64_t>(llvm::xxh3_64bits(bytes));
}

std::string Program::serialize() const {
  Writer body;
  body.write(kVersion.str());
  body.write(target);
  body.write(driver);
  body.writeList(functions);
  body.write(hostObject);
  body.write(deviceImage);
  body.writeList(kernels);

  Writer checksum;
  checksum.write(getChecksum(body.getBytes()));
  return kMagic.str() + checksum.getBytes() + body.getBytes();
}

llvm::Expected<Program> Program::deserialize(StringRef bytes) {
  auto fail = [](const llvm::Twine &reason) {
    return makeError(RuntimeError::Kind::Value,
                     "cannot read the compiled program: " + reason);
  };
  if (!bytes.consume_front(kMagic))
    return fail("it was not written by RowQ");

  Reader reader(bytes);
  int64_t checksum = 0;
  std::string version;
  if (!reader.read(checksum) || checksum != getChecksum(reader.getRest()) ||
      !reader.read(version))
    return fail("it is truncated or damaged");
  if (version != kVersion)
    return fail("it is for RowQ " + version + ", and this is " + kVersion);

  Program program;
  if (!reader.read(program.target) || !reader.read(program.driver) ||
      !reader.readList(program.functions) || !reader.read(program.hostObject) ||
      !reader.read(program.deviceImage) || !reader.readList(program.kernels) ||
      !reader.getRest().empty())
    return fail("it is malformed");
  return program;
}
