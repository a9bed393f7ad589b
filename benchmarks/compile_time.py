"""How compile time and code size grow with the width of a row, tables, functions and ops."""

import argparse
import time
from collections.abc import Callable

import rowq


def bag(result: str, columns: int, padding: int = 0) -> str:
    return f"""{result} = rowq.scaled_embedding_bag <sum> %rows format <int8, columns = {columns}>
        indices(%i) padding_idx {padding}
        : (tensor<?x{columns + 8}xi8>, tensor<?x?xi32>) -> tensor<?x{columns}xf32>"""


def function(name: str, columns: int, count: int = 1) -> str:
    """`count` bags that differ, so that none is merged with another."""
    results = [f"%r{k}" for k in range(count)]
    types = ", ".join([f"tensor<?x{columns}xf32>"] * count)
    body = "\n".join(bag(result, columns, k) for k, result in enumerate(results))
    return f"""func.func @{name}(%rows: tensor<?x{columns + 8}xi8>, %i: tensor<?x?xi32>)
        -> ({types}) {{ {body} return {", ".join(results)} : {types} }}"""


def chain(count: int) -> str:
    """`count` ops, each on the result of the one before it."""
    floats, rows, format = "tensor<?x64xf32>", "tensor<?x72xi8>", "<int8, columns = 64>"
    body = "\n".join(
        f"""%q{k} = rowq.quantize_rowwise {format} %x{k} : ({floats}) -> {rows}
        %x{k + 1} = rowq.dequantize_rowwise {format} %q{k} : ({rows}) -> {floats}"""
        for k in range(count // 2)
    )
    return f"func.func @f(%x0: {floats}) -> {floats} {{ {body} return %x{count // 2} : {floats} }}"


def products(count: int) -> str:
    """`count` products with one table, each on the result of the one before it."""
    floats, scores, rows = "tensor<?x64xf32>", "tensor<?x?xf32>", "tensor<?x36xi8>"
    body = "\n".join(
        f"""%y{k} = rowq.scaled_matmul %rows format <q4_0, columns = 64> query(%x{k})
            : ({rows}, {floats}) -> {scores}
        %x{k + 1} = tensor.cast %y{k} : {scores} to {floats}"""
        for k in range(count)
    )
    return f"""func.func @f(%rows: {rows}, %x0: {floats}) -> {floats} {{
        {body} return %x{count} : {floats} }}"""


def batch(tables: list[tuple[str, int]]) -> str:
    """A feature for each of `tables`, which are pairs of a format and a width."""
    formats = ", ".join(f"#rowq.row_format<{name}, columns = {width}>" for name, width in tables)
    extents = f"tensor<{len(tables)}x2xi64>"
    result = f"tensor<?x{sum(width for _, width in tables)}xf32>"
    return f"""func.func @f(%t: tensor<?xi8>, %e: {extents}, %i: tensor<?xi32>, %o: tensor<?xi32>)
        -> {result} {{
      %r = rowq.batched_embedding_bag <sum> tables(%t) extents(%e)
          formats [{formats}] features {list(range(len(tables)))} indices(%i) offsets(%o)
          : (tensor<?xi8>, {extents}, tensor<?xi32>, tensor<?xi32>) -> {result}
      return %r : {result} }}"""


SERIES: dict[str, tuple[Callable[[int], str], list[int]]] = {
    "columns": (lambda n: function("f", n), [128, 65536, 2**24]),
    "tables": (lambda n: batch([("tbe_int8", 32), ("tbe_int4", 64)] * (n // 2)), [10, 500, 65536]),
    "widths": (lambda n: batch([("tbe_int8", 4 * k + 4) for k in range(n)]), [10, 100]),
    "functions": (lambda n: "\n".join(function(f"f{k}", 64) for k in range(n)), [10, 100]),
    "bags in a function": (lambda n: function("f", 64, n), [10, 100]),
    "ops in a chain": (chain, [10, 100]),
    "products in a chain": (products, [10, 100]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    target = parser.parse_args().target
    rowq.ir.Module(function("warm_up", 8)).object_code(target)
    print("| Grows | Count | CPU seconds | Code bytes |\n|---|--:|--:|--:|")
    for name, (make, counts) in SERIES.items():
        for count in counts:
            text, start = make(count), time.process_time()
            code = rowq.ir.Module(text).object_code(target)
            seconds = time.process_time() - start
            print(f"| {name} | {count:,} | {seconds:.2f} | {len(code):,} |", flush=True)


if __name__ == "__main__":
    main()
