//===- RowQBase.td - The RowQ dialect ----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQBASE_TD
#define ROWQ_DIALECT_IR_ROWQBASE_TD

include "mlir/IR/DialectBase.td"

def RowQ_Dialect : Dialect {
  let name = "rowq";
  let cppNamespace = "::mlir::rowq";
  let summary = "Quantized tables and the lookups that read them";
  let description = [{
    Ops take and return builtin tensors; scales and zero points are operands.

    Each op states its arithmetic. There, every operation rounds to f32, to
    nearest even, unless another type is named; `rne` rounds to an integer,
    ties to even; `fma` rounds once, and nothing else is fused. f16 and bf16
    inputs are widened to f32 first, and such results are narrowed from f32
    last.

    Integer tensors are signless. A *code type* says how to read them: `i8` is
    signed and `u8` unsigned. Outside packed rows, codes of 2 and 4 bits take
    one `i8` element each.

    A result's shape is exactly the one that follows from the operands: it is
    dynamic where they leave it open, and static where any operand's static size
    determines it. Dynamic sizes that disagree at run time are reported to the
    caller before anything runs. Tensors have at most rank 8, and no encoding.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"
  ];
  let hasCanonicalizer = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    void registerAttributes();
  }];
}

#endif // ROWQ_DIALECT_IR_ROWQBASE_TD
