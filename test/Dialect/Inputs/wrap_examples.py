"""Prints the ```mlir examples of TableGen files as a module of functions."""

import re
import sys
from pathlib import Path


def wrap(example: str, name: str) -> str:
    if example.startswith("#"):
        return f"func.func private @{name}() attributes {{example = {example}}}"
    op, types = re.split(r"\s: ", example.split(" = ", 1)[1])
    operands = re.findall(r"%\w+", op)
    operand_types = re.findall(r"tensor<[^>]*>", types.split("->")[0])
    arguments = ", ".join(f"{v}: {t}" for v, t in zip(operands, operand_types, strict=True))
    return f"func.func @{name}({arguments}) {{\n{example}\nreturn\n}}"


def main() -> None:
    for path in sorted(Path(sys.argv[1]).glob("*.td")):
        blocks = re.findall(r"```mlir\n(.*?) *```", path.read_text(), re.DOTALL)
        examples = re.split(r"^    (?=[%#])", "".join(blocks), flags=re.MULTILINE)[1:]
        for index, example in enumerate(examples):
            print(wrap(example.strip(), f"{path.stem}{index}"))


if __name__ == "__main__":
    main()
