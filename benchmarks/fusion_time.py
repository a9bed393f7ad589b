"""Times --rowq-fuse on modules of several shapes, and on ones ten times as large."""

import argparse
import re
import subprocess
from pathlib import Path

TABLE, LIST, ROWS = "tensor<?x8xf32>", "tensor<?xi32>", "tensor<?x16xi8>"
FORMAT = "<int8, columns = 8>"


def function(body: list[str], result: str, type: str = TABLE, name: str = "f") -> str:
    arguments = f"%rows: {ROWS}, %i: {LIST}, %x0: {TABLE}, %s: tensor<f32>"
    return "\n".join(
        [f"func.func @{name}({arguments}) -> {type} {{", *body, f"return {result} : {type}", "}\n"]
    )


def table(n: int) -> str:
    return f"%t{n} = rowq.dequantize_rowwise {FORMAT} %rows : ({ROWS}) -> {TABLE}"


def bag(n: int, source: str) -> str:
    types = f"({TABLE}, {LIST}, {LIST}) -> {TABLE}"
    return f"%b{n} = rowq.embedding_bag <sum> {source} indices(%i) offsets(%i) : {types}"


def concatenate(body: list[str], count: int) -> str:
    values, type = ", ".join(f"%b{n}" for n in range(count)), f"tensor<?x{8 * count}xf32>"
    concat = f"%r = tensor.concat dim(1) {values} : ({', '.join([TABLE] * count)}) -> {type}"
    return function([*body, concat], "%r", type)


def many_functions(count: int) -> str:
    return "".join(function([table(0), bag(0, "%t0")], "%b0", name=f"f{n}") for n in range(count))


def many_tables(count: int) -> str:
    return concatenate([op for n in range(count) for op in (table(n), bag(n, f"%t{n}"))], count)


def shared_table(count: int) -> str:
    return concatenate([table(0), *(bag(n, "%t0") for n in range(count))], count)


def chain_of_casts(count: int) -> str:
    half = TABLE.replace("f32", "f16")
    body = []
    for n in range(count):
        body.append(f"%h{n} = arith.truncf %x{n} : {TABLE} to {half}")
        body.append(f"%x{n + 1} = arith.extf %h{n} : {half} to {TABLE}")
    return function([*body, bag(0, f"%x{count}")], "%b0")


def chain_of_products(count: int) -> str:
    codes = TABLE.replace("f32", "i8")
    body = []
    for n in range(count):
        body.append(f"%p{n} = arith.mulf %x{n}, %x{n} : {TABLE}")
        body.append(f"%q{n} = rowq.quantize <i8> %p{n}, %s : ({TABLE}, tensor<f32>) -> {codes}")
        body.append(
            f"%x{n + 1} = rowq.dequantize <i8> %q{n}, %s : ({codes}, tensor<f32>) -> {TABLE}"
        )
    return function(body, f"%x{count}")


def time_fusion(tool: Path, module: str) -> float:
    command = [str(tool), "--rowq-fuse", "--mlir-timing", "--mlir-disable-threading"]
    run = subprocess.run(command, input=module, text=True, capture_output=True, check=True)
    return float(re.findall(r"([\d.]+) \( *[\d.]+%\) +FusePass", run.stderr)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="units in the smaller module")
    parser.add_argument(
        "--rowq-opt", type=Path, default=Path(__file__).parent.parent / "build/bin/rowq-opt"
    )
    options = parser.parse_args()
    for make in (many_functions, many_tables, shared_table, chain_of_casts, chain_of_products):
        small, large = (time_fusion(options.rowq_opt, make(options.count * k)) for k in (1, 10))
        print(f"{make.__name__:20} {small:7.3f} s {large:7.3f} s {large / small:5.1f}x", flush=True)


if __name__ == "__main__":
    main()
