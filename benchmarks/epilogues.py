"""What it costs to follow a bag with an elementwise op, a concatenation or a norm.

Each case is timed beside the same bag alone, and `time` is the ratio of the two.
"""

import argparse
import itertools
from typing import Any

import bags
import harness
import torch
import torch.nn.functional as F

import rowq

TEMPLATE = """
!x = tensor<?x{columns}xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
func.func @f(%rows: tensor<?x{bytes}xi8>, %ids: tensor<?xi32>, %offsets: tensor<?xi32>,
             %bias: tensor<{columns}xf32>, %other: !x, %dense: tensor<?x16xf32>) -> {type} {{
  %x = rowq.scaled_embedding_bag <sum> %rows format <int8, columns = {columns}>
      indices(%ids) offsets(%offsets) : (tensor<?x{bytes}xi8>, tensor<?xi32>, tensor<?xi32>) -> !x
  {body} : {type}
}}"""
PARALLEL = 'iterator_types = ["parallel", "parallel"]'
BODIES = {
    "alone": "return %x",
    "bias and relu": f"""
  %y = linalg.generic {{indexing_maps = [#column, #all], {PARALLEL}}}
      ins(%bias : tensor<COLUMNSxf32>) outs(%x : !x) {{
  ^bb0(%b: f32, %v: f32):
    %zero = arith.constant 0.0 : f32
    %sum = arith.addf %v, %b : f32
    %is = arith.cmpf ugt, %sum, %zero : f32
    %r = arith.select %is, %sum, %zero : f32
    linalg.yield %r : f32
  }} -> !x
  return %y""",
    "add": "%y = arith.addf %x, %other : !x\n return %y",
    "concat": "%y = tensor.concat dim(1) %dense, %x : (tensor<?x16xf32>, !x) -> TYPE\n return %y",
    "l2 norm": f"""
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : !x
  %zeros = tensor.empty(%n) : tensor<?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%zeros : tensor<?xf32>) -> tensor<?xf32>
  %squares = arith.mulf %x, %x : !x
  %sums = linalg.reduce {{ arith.addf }} ins(%squares : !x) outs(%start : tensor<?xf32>)
      dimensions = [1]
  %norms = math.sqrt %sums : tensor<?xf32>
  %y = linalg.generic {{indexing_maps = [#row, #all], {PARALLEL}}}
      ins(%norms : tensor<?xf32>) outs(%x : !x) {{
  ^bb0(%norm: f32, %v: f32):
    %r = arith.divf %v, %norm : f32
    linalg.yield %r : f32
  }} -> !x
  return %y""",
}
BAGS = 2048


def build(case: str, columns: int) -> Any:
    type = f"tensor<?x{columns + 16}xf32>" if case == "concat" else "!x"
    body = BODIES[case].replace("COLUMNS", str(columns)).replace("TYPE", type)
    return rowq.compile(TEMPLATE.format(columns=columns, bytes=columns + 8, type=type, body=body)).f


def compare(
    report: harness.Report, options: argparse.Namespace, place: str, columns: int, length: int
) -> None:
    names = {case: f"{case}, {place}, {length} x {columns}" for case in BODIES if case != "alone"}
    names = {case: name for case, name in names.items() if options.selects(name)}
    if not names:
        return
    rows = {"cache": 4000, "dram": 4_000_000}[place]
    table = bags.make_table("int8", rows, columns).data
    offsets = torch.arange(BAGS, dtype=torch.int32) * length
    bias, other, dense = torch.randn(columns), torch.randn(BAGS, columns), torch.randn(BAGS, 16)

    def draw() -> tuple[torch.Tensor, ...]:
        return table, bags.uniform(rows, BAGS * length), offsets, bias, other, dense

    alone, arguments = build("alone", columns), draw()
    x = alone(*arguments)
    expected = {
        "bias and relu": (x + bias).relu(),
        "add": x + other,
        "concat": torch.cat([dense, x], 1),
        "l2 norm": F.normalize(x),
    }
    for case, name in names.items():
        ours = build(case, columns)
        torch.testing.assert_close(ours(*arguments), expected[case])
        for threads in options.threads:
            harness.set_threads(threads)
            times = harness.race({"rowq": ours, "alone": alone}, options.seconds, draw)
            ratio = times["rowq"] / times["alone"]
            report.add(f"{case}, {place}, bags of {length}", name, times, ["alone"], time=ratio)


def main() -> None:
    options = harness.parse(harness.make_parser(__doc__))
    report = harness.Report(options)
    for place, length, columns in itertools.product(["cache", "dram"], [20, 1], [64, 128]):
        compare(report, options, place, columns, length)
    report.finish()


if __name__ == "__main__":
    main()
