// Prints what a host learns of result types, for each rowq op of a file and for
// ops that it builds without naming any.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "rowq/Dialect/IR/RowQOps.h"

using namespace mlir;

static void describe(InferTypeOpInterface op) {
  SmallVector<Type> types;
  SmallVector<ShapedTypeComponents> components;
  // As from MLIR's Python bindings, which pass no properties.
  DictionaryAttr attributes = op->getAttrDictionary();
  bool isRight =
      succeeded(op.inferReturnTypes(op->getContext(), op.getLoc(),
                                    op->getOperands(), attributes, nullptr, {},
                                    types)) &&
      op.isCompatibleReturnTypes(types, op->getResultTypes()) &&
      succeeded(cast<InferShapedTypeOpInterface>(*op).inferReturnTypeComponents(
          op->getContext(), op.getLoc(), op->getOperands(), attributes, nullptr,
          {}, components));
  for (auto [type, inferred] : llvm::zip(types, components))
    isRight &= cast<ShapedType>(type).getShape() == inferred.getDims();
  llvm::outs() << op->getName() << (isRight ? " agrees\n" : " is wrong\n");
}

static void build(MLIRContext *context) {
  OpBuilder b(context);
  Location loc = b.getUnknownLoc();
  Block block;
  b.setInsertionPointToEnd(&block);
  auto tensor = [&](ArrayRef<int64_t> shape, Type type) {
    return block.addArgument(RankedTensorType::get(shape, type), loc);
  };
  Value x = tensor({ShapedType::kDynamic, 64}, b.getF16Type());
  Value scale = tensor({5, 2}, b.getF32Type());
  DenseI64ArrayAttr groups = b.getDenseI64ArrayAttr({1, 32});
  auto codes = rowq::QuantizeOp::create(b, loc, x, scale, /*zero_point=*/{},
                                        rowq::CodeType::U16, groups,
                                        /*range=*/{});
  auto values = rowq::DequantizeOp::create(
      b, loc, codes, scale, /*zero_point=*/{}, rowq::CodeType::U16, groups);
  llvm::outs() << "built " << codes.getType() << " and " << values.getType()
               << "\n";

  ScopedDiagnosticHandler handler(
      context, [](Diagnostic &error) { llvm::outs() << error << "\n"; });
  SmallVector<Type> types;
  if (failed(rowq::QuantizeOp::inferReturnTypes(
          context, loc, {tensor({4, 64}, b.getF32Type()), scale}, {},
          codes->getPropertiesStorage(), {}, types)))
    llvm::outs() << "refused\n";
}

int main(int, char **argv) {
  MLIRContext context;
  context.loadDialect<func::FuncDialect, rowq::RowQDialect>();
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(argv[1], &context);
  if (!module)
    return 1;
  module->walk([](rowq::ShapeRelationOpInterface op) {
    describe(cast<InferTypeOpInterface>(*op));
  });
  build(&context);
}
