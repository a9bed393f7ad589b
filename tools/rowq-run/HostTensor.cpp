//===- HostTensor.cpp - Tensors that rowq-run owns ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "HostTensor.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "rowq/Limits/Limits.h"
#include "llvm/Support/Format.h"

#include <cstring>

using namespace mlir;
using namespace mlir::rowq;
using llvm::createStringError;
using llvm::Expected;

static const llvm::fltSemantics *getSemantics(ElementType type) {
  switch (type) {
  case ElementType::F8E4M3FN:
    return &APFloat::Float8E4M3FN();
  case ElementType::F8E5M2:
    return &APFloat::Float8E5M2();
  case ElementType::F16:
    return &APFloat::IEEEhalf();
  case ElementType::BF16:
    return &APFloat::BFloat();
  case ElementType::F32:
    return &APFloat::IEEEsingle();
  case ElementType::F64:
    return &APFloat::IEEEdouble();
  default:
    return nullptr;
  }
}

static std::optional<ElementType> getElementType(Type type) {
  if (auto floatType = dyn_cast<FloatType>(type)) {
    for (ElementType candidate :
         {ElementType::F8E4M3FN, ElementType::F8E5M2, ElementType::F16,
          ElementType::BF16, ElementType::F32, ElementType::F64})
      if (getSemantics(candidate) == &floatType.getFloatSemantics())
        return candidate;
  }
  if (type.isIndex())
    return ElementType::I64;
  if (type.isInteger(1))
    return ElementType::Bool;
  if (!type.isInteger())
    return std::nullopt;
  return parseElementType((type.isUnsignedInteger() ? "uint" : "int") +
                          std::to_string(type.getIntOrFloatBitWidth()));
}

Expected<HostTensor> HostTensor::allocate(ElementType type,
                                          ArrayRef<int64_t> shape) {
  if (shape.size() > TensorRef::kMaxRank)
    return createStringError("rank " + Twine(shape.size()) + " is more than " +
                             Twine(TensorRef::kMaxRank));
  uint64_t bytes = getByteWidth(type);
  for (int64_t size : shape)
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, size);

  HostTensor tensor;
  tensor.storage = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      std::min<uint64_t>(bytes, INT64_MAX), "", llvm::Align(64));
  if (!tensor.storage)
    return createStringError("out of memory for " + toString(type, shape));
  tensor.ref = {tensor.storage->getBufferStart(), type,
                static_cast<int32_t>(shape.size())};
  llvm::copy(shape, tensor.ref.sizes);
  std::memset(tensor.ref.data, 0, bytes);
  return tensor;
}

Expected<HostTensor> HostTensor::parse(StringRef text, MLIRContext *context) {
  if (llvm::Error error = checkText(text))
    return error;
  Attribute attribute = parseAttribute(text, context);
  if (isa_and_present<IntegerAttr, FloatAttr>(attribute))
    attribute = DenseElementsAttr::get(
        RankedTensorType::get({}, cast<TypedAttr>(attribute).getType()),
        attribute);
  auto dense = dyn_cast_if_present<DenseIntOrFPElementsAttr>(attribute);
  std::optional<ElementType> type =
      dense ? getElementType(dense.getElementType()) : std::nullopt;
  if (!type)
    return createStringError("'" + text +
                             "' is not a .npy file, a number or a dense "
                             "attribute of a supported type");

  Expected<HostTensor> tensor = allocate(*type, dense.getType().getShape());
  if (!tensor)
    return tensor;
  auto *next = static_cast<uint8_t *>(tensor->ref.data);
  for (Attribute element : dense.getValues<Attribute>()) {
    APInt bits = isa<FloatAttr>(element)
                     ? cast<FloatAttr>(element).getValue().bitcastToAPInt()
                     : cast<IntegerAttr>(element).getValue();
    llvm::StoreIntToMemory(bits, next, getByteWidth(*type));
    next += getByteWidth(*type);
  }
  return tensor;
}

int64_t HostTensor::getNumElements() const {
  return ref.getNumBytes() / getByteWidth(ref.type);
}

long double HostTensor::getElement(int64_t position) const {
  int64_t width = getByteWidth(ref.type);
  APInt bits(width * 8, 0);
  llvm::LoadIntFromMemory(
      bits, static_cast<uint8_t *>(ref.data) + position * width, width);
  if (const llvm::fltSemantics *semantics = getSemantics(ref.type))
    return APFloat(*semantics, bits).convertToDouble();
  if (getName(ref.type).starts_with("int"))
    return bits.getSExtValue();
  return bits.getZExtValue();
}

static void printElements(const HostTensor &tensor, ArrayRef<int64_t> shape,
                          int64_t &position, raw_ostream &os) {
  if (shape.empty()) {
    const char *format = !getSemantics(tensor.ref.type)        ? "%.0Lf"
                         : tensor.ref.type == ElementType::F64 ? "%.17Lg"
                                                               : "%.9Lg";
    os << llvm::format(format, tensor.getElement(position++));
    return;
  }
  os << '[';
  llvm::interleaveComma(llvm::seq(shape.front()), os, [&](int64_t) {
    printElements(tensor, shape.drop_front(), position, os);
  });
  os << ']';
}

void HostTensor::print(raw_ostream &os) const {
  os << toString(ref.type, ref.getShape()) << ' ';
  int64_t position = 0;
  if (getNumElements() == 0)
    os << "[]";
  else
    printElements(*this, ref.getShape(), position, os);
}
