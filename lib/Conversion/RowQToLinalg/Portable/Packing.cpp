//===- Packing.cpp - Each byte of a packed row ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A generic works out each byte from its position, so this runs the layout's
// strides backwards. In a format that can be written, planes share no bytes,
// and within a block each has at most one stride of whole bytes and one of
// bits.

#include "Packing.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

namespace {
/// One of the entries that share a byte.
struct Slot {
  /// Counted from the first of them.
  int64_t entry;
  int64_t bit;
};

/// One plane of one field, within a block.
struct PlanePacker {
  /// Byte number `byte` of the plane in block number `block`.
  Value pack(ValueRange row, Value block, Value byte) const;
  int64_t getEntriesPerBlock() const {
    return layout.getBlockColumns() / layout.getGroup(field);
  }

  GenericBuilder &b;
  const Layout &layout;
  const Field &field;
  const Plane &plane;
  GetEntry getEntry;
};
} // namespace

Value PlanePacker::pack(ValueRange row, Value block, Value byte) const {
  int64_t entries = getEntriesPerBlock();
  Value first = b.mul(block, entries);
  SmallVector<Slot> slots = {{0, plane.start % 8}};
  for (Stride stride : layout.getStrides(field, plane)) {
    if (stride.period >= entries)
      break;
    if (stride.step.byte != 0) {
      first = b.add(b.mul(b.div(byte, stride.step.byte), stride.period), first);
      continue;
    }
    for (int64_t times : llvm::seq<int64_t>(1, stride.count))
      slots.push_back(
          {times * stride.period, slots[0].bit + times * stride.step.bit});
  }

  if (plane.bits >= 8) {
    Value word = b.bits(getEntry(field, row, first));
    Value shift = b.mul(b.rem(byte, plane.bits / 8), 8);
    return b.convert(b.shr(word, b.convert(shift, word.getType())),
                     b.getI8Type());
  }
  int64_t below = &plane == field.planes.begin() ? 0 : field.planes[0].bits;
  int64_t excess =
      field.number == Number::Centered ? 1 << (field.getBits() - 1) : 0;
  // The last byte of a plain row may have room to spare, which is zeros.
  bool isFull = entries % llvm::range_size(slots) == 0;
  Value result = b.constant(b.getI8Type(), 0);
  for (Slot slot : slots) {
    Value entry = b.add(first, slot.entry);
    Value bits =
        getEntry(field, row, isFull ? entry : b.min(entry, entries - 1));
    bits = b.bitAnd(b.shr(b.add(bits, excess), below), (1 << plane.bits) - 1);
    if (!isFull)
      bits = b.select(b.lt(entry, entries), bits, 0);
    result = b.bitOr(b.shl(bits, slot.bit), result);
  }
  return result;
}

Value portable::packRows(GenericBuilder &b, const Layout &layout, Value output,
                         GetEntry getEntry) {
  SmallVector<const Field *> fields = layout.getParams();
  fields.push_back(&layout.codes);
  return b.fill(output, [&](ValueRange point) {
    Value block = b.index(0), byte = point.back();
    if (layout.getBlockColumns() < layout.columns) {
      // Padding counts as the end of the last block.
      block = b.min(b.div(byte, layout.getBlockBytes()),
                    layout.columns / layout.block - 1);
      byte = b.sub(byte, b.mul(block, layout.getBlockBytes()));
    }
    Value result = b.constant(b.getI8Type(), 0);
    for (const Field *field : fields) {
      for (const Plane &plane : field->planes) {
        PlanePacker packer{b, layout, *field, plane, getEntry};
        int64_t last =
            layout.locate(*field, plane, packer.getEntriesPerBlock() - 1).byte;
        int64_t size =
            last + llvm::divideCeilSigned(plane.bits, 8) - plane.start / 8;
        Value inPlane = b.sub(byte, plane.start / 8);
        result = b.choose(
            b.below(inPlane, size),
            [&] {
              return Values{packer.pack(point.drop_back(), block, inPlane)};
            },
            result)[0];
      }
    }
    return result;
  });
}
