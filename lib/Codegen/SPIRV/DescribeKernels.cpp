//===- DescribeKernels.cpp - Tell a runtime how to call kernels -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An application that has its own Vulkan code should be able to run the kernels
// without RowQ's host code. That code mostly does integer arithmetic on sizes
// and launches kernels, so it can be written down as data:
//
//   %n = memref.dim %x, 0
//   gpu.launch_func @kernels::@k blocks in (%n, 1, 1)
// ->
//   "values": [{"op": "size", "argument": 0, "dim": 0}, ...],
//   "dispatches": [{"entry_point": "k", "workgroups": 0, ...}]
//
// A value is named by its place in the list. A function that does more, such as
// launch in a loop, gets `needs_host_code` instead.
//
//===----------------------------------------------------------------------===//

#include "Features.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/IR/Matchers.h"
#include "rowq/Codegen/SPIRV/Passes.h"
#include "rowq/Support/Symbols.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_DESCRIBEKERNELSPASS
#include "rowq/Codegen/SPIRV/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;
namespace json = llvm::json;

static json::Value toJSON(Attribute attr) {
  if (auto flag = dyn_cast<BoolAttr>(attr))
    return flag.getValue();
  if (auto integer = dyn_cast<IntegerAttr>(attr))
    return integer.getInt();
  if (auto array = dyn_cast<ArrayAttr>(attr))
    return json::Array(llvm::map_range(array, toJSON));
  if (auto text = dyn_cast<StringAttr>(attr))
    return text.getValue();
  json::Object object;
  for (NamedAttribute entry : cast<DictionaryAttr>(attr))
    object[entry.getName().getValue()] = toJSON(entry.getValue());
  return object;
}

namespace {
/// Puts what the host code of one function does as data: a list of values, each
/// computed from those before it, and the dispatches that use them.
class Planner {
public:
  Planner(func::FuncOp shapes, func::FuncOp run, SymbolTable &kernels)
      : shapes(shapes), run(run), kernels(kernels) {}

  json::Object describe();

private:
  /// Both entry points take the function's arguments first and the fault record
  /// last. Between, one takes a buffer for sizes and the other the results.
  unsigned getNumArguments() { return shapes.getNumArguments() - 2; }

  int64_t append(json::Object value);
  /// The place of `value` in the list.
  int64_t number(Value value);
  int64_t numberOp(Operation *op, Value result);
  int64_t numberSize(Value buffer, int64_t dim);
  json::Object describeBuffer(Value buffer);
  /// The values that are all true if `op` runs.
  json::Array getConditions(Operation *op);
  json::Object describeDispatch(gpu::LaunchFuncOp launch);
  json::Array describeResults();
  void giveUp(Operation *op) { obstacle = obstacle ? obstacle : op; }

  func::FuncOp shapes, run;
  SymbolTable &kernels;
  json::Array values;
  DenseMap<Value, int64_t> numbers, temporaries;
  Operation *obstacle = nullptr;
};
} // namespace

int64_t Planner::append(json::Object value) {
  values.push_back(std::move(value));
  return llvm::range_size(values) - 1;
}

int64_t Planner::numberSize(Value buffer, int64_t dim) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  if (auto alloc = buffer.getDefiningOp<memref::AllocOp>();
      alloc && alloc.getType().isDynamicDim(dim))
    return number(
        alloc.getDynamicSizes()[alloc.getType().getDynamicDimIndex(dim)]);
  if (auto view = buffer.getDefiningOp<memref::ReinterpretCastOp>())
    if (auto size = dyn_cast<Value>(view.getMixedSizes()[dim]))
      return number(size);
  if (!argument)
    giveUp(buffer.getDefiningOp());
  json::Object size = describeBuffer(buffer);
  size["op"] = "size";
  size["dim"] = dim;
  return append(std::move(size));
}

int64_t Planner::numberOp(Operation *op, Value result) {
  if (APInt constant; matchPattern(result, m_ConstantInt(&constant)))
    return append(json::Object{{"op", "constant"},
                               {"value", constant.getBitWidth() == 1
                                             ? int64_t{constant.isOne()}
                                             : constant.getSExtValue()}});
  if (auto dim = dyn_cast<memref::DimOp>(op); dim && dim.getConstantIndex())
    return numberSize(dim.getSource(), *dim.getConstantIndex());
  if (auto layout = dyn_cast<memref::ExtractStridedMetadataOp>(op))
    for (auto [dim, size] : llvm::enumerate(layout.getSizes()))
      if (size == result)
        return numberSize(layout.getSource(), static_cast<int64_t>(dim));

  auto isInteger = [](Type type) { return type.isIntOrIndex(); };
  if (!isa<arith::ArithDialect>(op->getDialect()) || op->getNumResults() != 1 ||
      !isInteger(result.getType()) ||
      !llvm::all_of(op->getOperandTypes(), isInteger)) {
    giveUp(op);
    return 0;
  }
  json::Array operands;
  for (Value operand : op->getOperands())
    operands.push_back(number(operand));
  auto compare = dyn_cast<arith::CmpIOp>(op);
  Type type = result.getType();
  return append(
      json::Object{{"op", compare ? stringifyEnum(compare.getPredicate())
                                  : op->getName().stripDialect()},
                   {"bits", type.isIndex() ? 64 : type.getIntOrFloatBitWidth()},
                   {"operands", std::move(operands)}});
}

int64_t Planner::number(Value value) {
  if (auto known = numbers.find(value); known != numbers.end())
    return known->second;
  int64_t place = 0;
  if (Operation *op = value.getDefiningOp()) {
    place = numberOp(op, value);
  } else {
    json::Object scalar = describeBuffer(value);
    scalar["op"] = "scalar";
    place = append(std::move(scalar));
  }
  return numbers[value] = place;
}

json::Object Planner::describeBuffer(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  if (buffer.getDefiningOp<memref::AllocOp>())
    return json::Object{
        {"temporary",
         temporaries.try_emplace(buffer, temporaries.size()).first->second}};
  auto argument = dyn_cast<BlockArgument>(buffer);
  Operation *owner =
      argument ? argument.getOwner()->getParentOp() : buffer.getDefiningOp();
  if (!isa<func::FuncOp>(owner)) {
    giveUp(owner);
    return {};
  }
  unsigned position = argument.getArgNumber();
  if (position < getNumArguments())
    return json::Object{{"argument", position}};
  if (argument == run.getArguments().back())
    return json::Object{{"fault_record", true}};
  return json::Object{{"result", position - getNumArguments()}};
}

json::Array Planner::getConditions(Operation *op) {
  json::Array conditions;
  for (; !isa<func::FuncOp>(op->getParentOp()); op = op->getParentOp()) {
    auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
    if (!branch) {
      giveUp(op->getParentOp());
      break;
    }
    int64_t condition = number(branch.getCondition());
    if (op->getBlock() != branch.thenBlock()) {
      int64_t zero = append(json::Object{{"op", "constant"}, {"value", 0}});
      condition =
          append(json::Object{{"op", "eq"},
                              {"bits", 1},
                              {"operands", json::Array{condition, zero}}});
    }
    conditions.push_back(condition);
  }
  return conditions;
}

json::Object Planner::describeDispatch(gpu::LaunchFuncOp launch) {
  auto interface = kernels.lookup(launch.getKernelName())
                       ->getAttrOfType<DictionaryAttr>(kInterfaceAttr);
  ValueRange operands = launch.getKernelOperands();
  int64_t numScalars = interface.getAs<IntegerAttr>("words").getInt() - 1;
  json::Array tensors, words;
  for (size_t i = 0; i < operands.size() - numScalars; i += 2) {
    json::Object tensor =
        describeBuffer(operands[i].getDefiningOp()->getOperand(0));
    tensor["bytes"] = number(operands[i + 1]);
    tensors.push_back(std::move(tensor));
  }
  words.push_back(append(json::Object{{"op", "constant"}, {"value", 0}}));
  for (Value scalar : operands.take_back(numScalars))
    words.push_back(number(scalar));
  return json::Object{{"entry_point", launch.getKernelName().getValue()},
                      {"if", getConditions(launch)},
                      {"workgroups", number(launch.getGridSizeX())},
                      {"tensors", std::move(tensors)},
                      {"words", std::move(words)}};
}

json::Array Planner::describeResults() {
  SmallVector<int64_t> sizes;
  for (auto store : shapes.getOps<memref::StoreOp>())
    if (store.getMemref() == shapes.getArgument(getNumArguments()))
      sizes.push_back(number(store.getValueToStore()));
  json::Array results;
  ArrayRef<int64_t> left = sizes;
  for (Type type :
       run.getArgumentTypes().drop_front(getNumArguments()).drop_back()) {
    auto result = cast<MemRefType>(type);
    results.push_back(json::Object{
        {"element", llvm::formatv("{0}", result.getElementType()).str()},
        {"shape", json::Array(left.take_front(result.getRank()))}});
    left = left.drop_front(result.getRank());
  }
  return results;
}

json::Object Planner::describe() {
  json::Array refusals, dispatches;
  shapes.walk([&](memref::AtomicRMWOp report) {
    refusals.push_back(getConditions(report));
  });
  json::Array results = describeResults();
  run.walk([&](gpu::LaunchFuncOp launch) {
    dispatches.push_back(describeDispatch(launch));
  });
  if (obstacle)
    return json::Object{
        {"needs_host_code", obstacle->getName().getStringRef()}};
  return json::Object{{"values", std::move(values)},
                      {"refuse_if", std::move(refusals)},
                      {"results", std::move(results)},
                      {"dispatches", std::move(dispatches)}};
}

static json::Array describeFunctions(ModuleOp module, gpu::GPUModuleOp device) {
  SymbolTable host(module), kernels(device);
  json::Array functions;
  for (auto run : module.getOps<func::FuncOp>()) {
    StringRef name = run.getName();
    if (!name.consume_front(getRunSymbol("")))
      continue;
    if (auto shapes = host.lookup<func::FuncOp>(getShapesSymbol(name))) {
      json::Object function = Planner(shapes, run, kernels).describe();
      function["name"] = json::fixUTF8(name);
      functions.push_back(std::move(function));
    }
  }
  return functions;
}

static json::Object describe(ModuleOp module, gpu::GPUModuleOp device) {
  json::Array features, kernels;
  int64_t subgroupSize = 1;
  for (auto shader : device.getOps<spirv::ModuleOp>()) {
    for (const Feature &feature : kFeatures)
      if (llvm::is_contained(shader.getVceTripleAttr().getCapabilities(),
                             feature.capability))
        features.push_back(feature.name);
    for (auto mode : shader.getOps<spirv::ExecutionModeOp>()) {
      int64_t width = cast<IntegerAttr>(mode.getValues()[0]).getInt();
      spirv::ExecutionMode kind = mode.getExecutionMode();
      if (kind != spirv::ExecutionMode::DenormPreserve &&
          (kind != spirv::ExecutionMode::SignedZeroInfNanPreserve ||
           width != 16))
        continue;
      json::Value name = llvm::formatv("shader{0}Float{1}",
                                       stringifyExecutionMode(kind), width);
      if (!llvm::is_contained(features, name))
        features.push_back(name);
    }
    shader.walk([&](spirv::GroupNonUniformShuffleXorOp shuffle) {
      if (APInt mask;
          matchPattern(shuffle->getOperand(1), m_ConstantInt(&mask)))
        subgroupSize = std::max(subgroupSize, 2 * mask.getSExtValue());
    });
  }
  for (auto kernel : device.getOps<func::FuncOp>()) {
    if (Attribute interface = kernel->getAttr(kInterfaceAttr)) {
      kernels.push_back(toJSON(interface));
      kernels.back().getAsObject()->try_emplace("entry_point",
                                                kernel.getName());
    }
  }
  return json::Object{{"version", 1},
                      {"features", std::move(features)},
                      {"min_subgroup_size", subgroupSize},
                      {"kernels", std::move(kernels)},
                      {"functions", describeFunctions(module, device)}};
}

namespace {
struct DescribeKernels : rowq::impl::DescribeKernelsPassBase<DescribeKernels> {
  void runOnOperation() override {
    for (auto device : getOperation().getOps<gpu::GPUModuleOp>()) {
      json::Value description = describe(getOperation(), device);
      device->setAttr(kDescriptionAttr,
                      StringAttr::get(&getContext(),
                                      llvm::formatv("{0:2}\n", description)));
    }
  }
};
} // namespace
