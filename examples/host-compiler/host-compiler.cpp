//===- host-compiler.cpp - A compiler that embeds RowQ --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Runs a pass of its own and RowQ's fusion on a model, compiles the result for
// this machine, and calls it.

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "rowq/Compiler/Compiler.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Dialect/Transforms/Passes.h"
#include "rowq/Pipelines/Registration.h"
#include "rowq/Runtime/Executable.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

static constexpr StringLiteral kModel = R"mlir(
func.func @pool(%codes: tensor<?x2xi8>, %indices: tensor<1x?xi32>) -> tensor<1x2xf32> {
  %scale = arith.constant dense<0.5> : tensor<f32>
  %table = rowq.dequantize <i8> %codes, %scale
      : (tensor<?x2xi8>, tensor<f32>) -> tensor<?x2xf32>
  %sum = rowq.embedding_bag <sum> %table indices(%indices)
      : (tensor<?x2xf32>, tensor<1x?xi32>) -> tensor<1x2xf32>
  return %sum : tensor<1x2xf32>
}
)mlir";

namespace {
/// This host's policy: an unknown id adds nothing, and fails no request.
struct IgnoreUnknownIds final
    : PassWrapper<IgnoreUnknownIds, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(IgnoreUnknownIds)

  void runOnOperation() override {
    getOperation().walk(
        [](rowq::EmbeddingBagOp bag) { bag.setBounds(rowq::Bounds::Skip); });
  }
};
} // namespace

static FailureOr<rowq::Program> compileModel() {
  DialectRegistry registry;
  rowq::registerCompilerDialects(registry);
  MLIRContext context(registry);
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(kModel, &context);

  PassManager pm(&context);
  pm.addPass(std::make_unique<IgnoreUnknownIds>());
  pm.addPass(rowq::createFusePass());
  if (!module || failed(pm.run(*module)))
    return failure();
  llvm::outs() << *module << "\n";
  return rowq::compile(*module);
}

int main() {
  FailureOr<rowq::Program> program = compileModel();
  if (failed(program))
    return 1;
  llvm::ExitOnError check("host-compiler: ");
  auto executable = check(rowq::Executable::load(std::move(*program)));

  int8_t codes[2][2] = {{10, 20}, {30, -40}};
  int32_t indices[1][3] = {{0, 99, 1}};
  float sum[1][2];
  using rowq::ElementType;
  check(executable->invoke(/*function=*/0,
                           {{codes, ElementType::I8, /*rank=*/2, {2, 2}},
                            {indices, ElementType::I32, /*rank=*/2, {1, 3}}},
                           {{sum, ElementType::F32, /*rank=*/2, {1, 2}}}));
  llvm::outs() << llvm::formatv("sum: {0:f1} {1:f1}\n", sum[0][0], sum[0][1]);
}
