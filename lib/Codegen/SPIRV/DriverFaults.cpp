//===- DriverFaults.cpp - Forms that drivers get wrong --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DriverFaults.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/IR/Matchers.h"
#include "rowq/Kernel/ScalarBuilder.h"

using namespace mlir;
using namespace mlir::rowq;

/// In an address, NVIDIA's driver 580 takes a constant times the lowest bit of
/// a value to be that constant. So the bit is split off by the grid's depth,
/// which is always 1.
static void hideLowestBit(Operation *op) {
  APInt constant;
  if (!isa<arith::RemUIOp, arith::DivUIOp, arith::AndIOp>(op) ||
      !op->getResult(0).getType().isIndex() ||
      !matchPattern(op->getOperand(1), m_ConstantInt(&constant)) ||
      constant != (isa<arith::AndIOp>(op) ? 1 : 2))
    return;
  ScalarBuilder b(op);
  Value x = op->getOperand(0);
  Value one = gpu::GridDimOp::create(b, gpu::Dimension::z);
  op->getResult(0).replaceAllUsesWith(
      isa<arith::DivUIOp>(op) ? b.shr(x, one) : b.bitAnd(x, one));
  op->erase();
}

/// The low 32 bits of `value`, with its sums and products done in 32 bits too.
static Value narrow(ScalarBuilder &b, Value value,
                    DenseMap<Value, Value> &done) {
  if (Value known = done.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  Value result;
  if (isa_and_present<arith::AddIOp, arith::MulIOp>(op)) {
    Value x = narrow(b, op->getOperand(0), done);
    Value y = narrow(b, op->getOperand(1), done);
    result = isa<arith::AddIOp>(op) ? b.add(x, y) : b.mul(x, y);
  } else {
    result = b.convert(value, b.getI32Type());
  }
  done[value] = result;
  return result;
}

/// The same driver confuses 64-bit addresses such as 11 r + c and 12 r + c + 1.
static void narrowAddress(arith::IndexCastOp op) {
  if (!op.getIn().getType().isIndex() || !op.getType().isInteger(32) ||
      !isa_and_present<arith::AddIOp, arith::MulIOp>(
          op.getIn().getDefiningOp()))
    return;
  ScalarBuilder b(op);
  DenseMap<Value, Value> done;
  op.replaceAllUsesWith(narrow(b, op.getIn(), done));
  op.erase();
}

/// Mesa 22 miscompiles comparisons of a constant with a sign-extended i32, so
/// this extends with zeros, and moves the value to and from that range.
static void hideSignExtension(spirv::SConvertOp op) {
  Type from = op.getOperand().getType(), to = op.getType();
  if (!from.isInteger(32) || !to.isInteger(64))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto getSignBit = [&](Type type) {
    APInt bit = APInt::getOneBitSet(type.getIntOrFloatBitWidth(), 31);
    return spirv::ConstantOp::create(b, type, b.getIntegerAttr(type, bit));
  };
  Value moved = spirv::UConvertOp::create(
      b, to, spirv::BitwiseXorOp::create(b, op.getOperand(), getSignBit(from)));
  op->replaceAllUsesWith(spirv::ISubOp::create(b, moved, getSignBit(to)));
  op.erase();
}

void rowq::avoidDriverFaultsInArith(Operation *root) {
  root->walk(hideLowestBit);
  root->walk(narrowAddress);
}

void rowq::avoidDriverFaultsInSPIRV(Operation *root) {
  root->walk(hideSignExtension);
}
