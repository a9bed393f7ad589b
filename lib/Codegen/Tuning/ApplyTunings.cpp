//===- ApplyTunings.cpp - Tilings that a user has measured ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A tuning names some work and a few changes to the tiling that the rules
// select for it:
//
//   tunings=5f0c2a9e01b7d344:prefetch=8:unroll=2
//   rowq.scaled_embedding_bag <sum> %rows format <int4, columns = 128> ...
//     -> ... {rowq_kernel.tiling = #rowq_kernel.tiling<prefetch = 8, ...>}
//
// Tunings come from a file, which may be old or damaged. So a change counts
// only if it is among the choices that are listed here for that very op, and
// none of those alters the operations that make any one result, or their order.

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Kernel/KernelOps.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_APPLYTUNINGSPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;
using kernel::ProductAttr;
using kernel::TilingAttr;

static constexpr StringLiteral kInProduct = "product.";

namespace {
/// What can be tuned in one op.
struct Menu {
  /// Adds those of `values` that differ from `selected`.
  void offer(StringRef name, int64_t selected, ArrayRef<int64_t> values) {
    for (int64_t value : values)
      if (std::string change = (name + "=" + Twine(value)).str();
          value != selected && !llvm::is_contained(changes, change))
        changes.push_back(std::move(change));
  }

  /// Adds half and twice `selected`, as far as they are in the range.
  void offerNeighbours(StringRef name, int64_t selected, int64_t least,
                       int64_t most) {
    for (int64_t value : {llvm::divideCeilSigned(selected, 2), 2 * selected})
      if (least <= value && value <= most)
        offer(name, selected, value);
  }

  /// Ops with the same label share a tuning. It is empty if there is none.
  std::string label;
  SmallVector<std::string> changes = {};
};
} // namespace

static std::string print(Attribute attribute) {
  std::string text;
  llvm::raw_string_ostream(text) << attribute;
  return text;
}

/// What stands between the outer angle brackets of an attribute's `text`.
static StringRef getBody(StringRef text) {
  return text.split('<').second.drop_back();
}

static std::string describeFormats(TableOpInterface op) {
  llvm::SmallSetVector<Attribute, 4> formats;
  for (const TableRef &table : op.describeTables())
    formats.insert(table.format);
  auto describe = [](Attribute format) { return getBody(print(format)).str(); };
  return llvm::join(llvm::map_range(formats, describe), "; ");
}

/// No column's value depends on the columns that it is computed with.
static void offerCuts(Menu &menu, TilingAttr tiling, int64_t columns) {
  int64_t vector = tiling.getVector(), unroll = tiling.getUnroll();
  int64_t pieces = llvm::divideCeilSigned(columns, vector);
  menu.offerNeighbours("vector", vector, 8, std::min<int64_t>(columns, 128));
  menu.offerNeighbours("unroll", unroll, 1, std::min<int64_t>(pieces - 1, 16));
  if (unroll < pieces && pieces <= 16)
    menu.offer("unroll", unroll, pieces);
}

/// `rows`, `pairs` and `narrow_sums` would change a bag's rounding.
static Menu getBagMenu(TableOpInterface op, Pooling mode, bool isWeighted,
                       TilingAttr tiling) {
  Menu menu{llvm::formatv(
      "{0}{1}{2} in {3}", isa<BatchedEmbeddingBagOp>(*op) ? "batched " : "",
      isWeighted ? "weighted " : "",
      mode == Pooling::None ? "lookup" : stringifyEnum(mode),
      describeFormats(op))};
  int64_t columns = 0;
  for (const TableRef &table : op.describeTables())
    columns = std::max(columns, table.format.getLayout().columns);
  menu.offer("prefetch", tiling.getPrefetch(), {0, 4, 8, 16, 32, 64});
  menu.offer("far_prefetch", tiling.getFarPrefetch(), {0, 24, 48, 96});
  menu.offer("cached", tiling.getCached(), {0, INT32_MAX});
  offerCuts(menu, tiling, columns);
  menu.offer("short_row", tiling.getShortRow(), {0, 1024});
  return menu;
}

/// A score's order of sums follows from the cut of its row and from the scorer,
/// so neither may change. It does not depend on the rows that it is beside.
static Menu getProductMenu(TableOpInterface op, StringRef kind,
                           int64_t queryBits, TilingAttr tiling) {
  Menu menu{(kind + " in " + describeFormats(op)).str()};
  if (queryBits > 0)
    menu.label += llvm::formatv(", with int{0} queries", queryBits);
  menu.offer("prefetch", tiling.getPrefetch(), {0, 64, 256, 1024});
  menu.offer("far_prefetch", tiling.getFarPrefetch(), {0, 16, 32, 64});
  ProductAttr product = tiling.getProduct();
  menu.offerNeighbours("product.single_rows", product.getSingleRows(), 1, 8);
  menu.offerNeighbours("product.rows", product.getRows(), 1, 8);
  menu.offer("product.panel_rows", product.getPanelRows(), {4, 6, 8, 12});
  return menu;
}

static Menu getRowwiseMenu(RowFormatAttr format, StringRef kind,
                           TilingAttr tiling) {
  Menu menu{(kind + " " + getBody(print(format))).str()};
  // A block is cut as its format says.
  if (format.getPlain())
    offerCuts(menu, tiling, format.getColumns());
  menu.offer("prefetch", tiling.getPrefetch(), {0, 16, 32, 64});
  return menu;
}

static Menu getMenu(Operation *op, TilingAttr tiling) {
  Menu menu =
      TypeSwitch<Operation *, Menu>(op)
          .Case<EmbeddingBagOp, ScaledEmbeddingBagOp>([&](auto bag) {
            return getBagMenu(bag, bag.getMode(), bag.getWeights() != nullptr,
                              tiling);
          })
          .Case([&](BatchedEmbeddingBagOp batch) {
            return getBagMenu(batch, batch.getMode(),
                              !batch.getWeights().empty(), tiling);
          })
          .Case([&](ScaledMatmulOp matmul) {
            return getProductMenu(matmul, "linear", matmul.getQueryBits(),
                                  tiling);
          })
          .Case([&](ScaledTopKOp topk) {
            return getProductMenu(topk, "topk", topk.getQueryBits(), tiling);
          })
          .Case([&](QuantizeRowwiseOp rows) {
            Menu own = getRowwiseMenu(rows.getFormat(), "quantize to", tiling);
            if (rows.getFormat().getPlain())
              own.offer("pipeline_rows", tiling.getPipelineRows(), {0, 1});
            return own;
          })
          .Case([&](DequantizeRowwiseOp rows) {
            return getRowwiseMenu(rows.getFormat(), "dequantize", tiling);
          })
          .Default(Menu());
  menu.offer("grain", tiling.getGrain(), {64 << 10, 1 << 20});
  return menu;
}

/// `attribute` with `change`, which is "name=value". Through its text, this
/// keeps all other parameters without knowing them.
template <typename Attr>
static Attr withChange(Attr attribute, StringRef change) {
  std::string text = print(attribute);
  SmallVector<StringRef> parts = {change};
  for (StringRef rest = getBody(text); !rest.empty();) {
    size_t end = rest.find(", ");
    if (rest.find('<') < end)
      end = rest.find(", ", rest.find('>'));
    if (rest.split(" = ").first != change.split('=').first)
      parts.push_back(rest.take_front(end));
    rest = rest.substr(end).substr(2);
  }
  std::string changed =
      (StringRef(text).split('<').first + "<" + llvm::join(parts, ", ") + ">")
          .str();
  return cast<Attr>(parseAttribute(changed, attribute.getContext()));
}

static TilingAttr apply(TilingAttr tiling, StringRef change) {
  if (!change.consume_front(kInProduct))
    return withChange(tiling, change);
  return cast<TilingAttr>(tiling.replace(
      [&](ProductAttr product) { return withChange(product, change); }));
}

namespace {
struct ApplyTunings : rowq::impl::ApplyTuningsPassBase<ApplyTunings> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> parsed = parseTarget(getOperation(), target);
    if (failed(parsed))
      return signalPassFailure();
    StringRef name = kernel::KernelDialect::TilingAttrHelper::getNameStr();
    SmallVector<Operation *> open;
    getOperation()->walk([&](ShapeRelationOpInterface op) {
      if (!op->hasAttr(name))
        open.push_back(op);
    });
    OpPassManager rules(ModuleOp::getOperationName());
    rules.addPass(createSelectTilingPass({target}));
    if (failed(runPipeline(rules, getOperation())))
      return signalPassFailure();
    if (parsed->kind != Target::Kind::CPU)
      return;

    llvm::StringMap<StringRef> changesByKey;
    for (StringRef tuning : tunings)
      changesByKey.insert(tuning.split(':'));
    for (Operation *op : open) {
      auto tiling = op->getAttrOfType<TilingAttr>(name);
      Menu menu = getMenu(op, tiling);
      if (menu.label.empty())
        continue;
      // What beat other rules, or won on another chip, says nothing here.
      std::string work = parsed->name + " " + menu.label + " " + print(tiling);
      std::string key =
          llvm::utohexstr(llvm::xxh3_64bits(work), /*LowerCase=*/true, 16);
      if (list)
        emitRemark(op->getLoc()) << key << " for " << menu.label << " may have "
                                 << llvm::join(menu.changes, " ");

      SmallVector<StringRef> changes;
      changesByKey.lookup(key).split(changes, ':');
      if (!llvm::all_of(changes, [&](StringRef change) {
            return llvm::is_contained(menu.changes, change);
          }))
        continue;
      for (StringRef change : changes)
        tiling = apply(tiling, change);
      op->setAttr(name, tiling);
    }
  }
};
} // namespace
