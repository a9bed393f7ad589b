"""Feeds mutants of valid IR to rowq-opt. Each must get a diagnostic or compile; none may crash.

The seeds are the functions of three files, which hold one op each. Ops are mutated in their
generic form, which reaches states that the custom syntax cannot spell, and as raw text.
"""

import argparse
import random
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

SEED_NAMES = ["version1.mlir", "../roundtrip/tables.mlir", "../roundtrip/products.mlir"]
SEEDS = [Path(__file__).parent / name for name in SEED_NAMES]
SEPARATOR = "// -----\n"
BATCH = 500
NUMBERS = [-(2**63), -2, -1, 0, 1, 2, 3, 4, 7, 8, 4096, 2**24, 2**31 - 1, 2**31, 2**62, 2**63 - 1]
SIZES = ["?"] * 8 + [str(number) for number in NUMBERS if number >= 0]
ELEMENTS = ["i1", "i4", "i8", "ui8", "i16", "i32", "i64", "index"]
ELEMENTS += ["f8E4M3FN", "f8E5M2", "f16", "bf16", "f32", "f64"]
OTHER_TYPES = ["f32", "tensor<*xf32>", "memref<4xi8>", "vector<4xf32>", 'tensor<4xi8, "a">']
TOKEN = re.compile(r"-?\d+(?![\w.])|[%#]?[\w.]+|\S")


@dataclass(frozen=True)
class Op:
    name: str
    properties: dict
    operands: list
    results: list

    @classmethod
    def parse(cls, name, properties, operands, results):
        fields = dict(
            field.partition(" = ")[::2]
            for field in re.findall(r"\w+(?: = (?:\[.*?\]|[^<,]*(?:<.*?>)?))?", properties)
        )
        return cls(name, fields, *(re.findall(r"tensor<.*?>", t) for t in (operands, results)))

    def __str__(self):
        values = [f"%{number}" for number in range(len(self.operands))]
        fields = ", ".join(f"{k} = {v}" if v else k for k, v in self.properties.items())
        arguments = ", ".join(map(": ".join, zip(values, self.operands)))
        results = ", ".join(self.results)
        returned = ", ".join(f"%r#{number}" for number in range(len(self.results)))
        return (
            f"func.func @f({arguments}) -> ({results}) {{\n"
            f'  {f"%r:{len(self.results)} = " if results else ""}"{self.name}"({", ".join(values)})'
            f" <{{{fields}}}> : ({', '.join(self.operands)}) -> ({results})\n"
            f"  return {f'{returned} : {results}' if results else ''}\n}}\n"
        )


class Mutator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        text = "".join(path.read_text() for path in SEEDS)
        command = ["rowq-opt", "--mlir-print-op-generic"]
        generic = subprocess.check_output(command, input=text, text=True)
        pattern = r'"(rowq\.\w+)"\(.*?\) <\{(.*)\}> : (.*) -> (.*)'
        self.ops = [Op.parse(*parts) for parts in re.findall(pattern, generic)]
        self.functions = re.findall(r"(func\.func .*\n)(.*)(\n.*\n.*\n)", text)
        self.tokens = [token for _, op, _ in self.functions for token in TOKEN.findall(op)]

    def change_text(self, text):
        match = self.pick(list(TOKEN.finditer(text)))
        is_number = match[0].lstrip("-").isdigit()
        new = [str(self.pick([*NUMBERS, 2**64]))] * (6 if is_number else 1)
        new += ["", self.pick(self.tokens), f"{match[0]} {self.pick(self.tokens)}"]
        return text[: match.start()] + self.pick(new) + text[match.end() :]

    def change_type(self, type):
        *sizes, element = re.split(r"(?<=[\d?])x", type.removeprefix("tensor<").removesuffix(">"))
        choice = self.random.randrange(8)
        if choice == 0 or type in OTHER_TYPES:
            return self.pick(OTHER_TYPES)
        if choice < 3:
            element = self.pick(ELEMENTS)
        else:
            self.splice(sizes, self.pick(SIZES))
        return f"tensor<{'x'.join([*sizes, element])}>"

    def splice(self, items, new):
        """Inserts, replaces or removes one item."""
        start = self.random.randint(0, len(items))
        removed, added = self.pick([(0, [new]), (1, [new]), (1, [])])
        items[start : start + removed] = added

    def change_one_type(self, op):
        types = op.operands + op.results
        if types:
            position = self.random.randrange(len(types))
            types[position] = self.change_type(types[position])
        return replace(op, operands=types[: len(op.operands)], results=types[len(op.operands) :])

    def change_everywhere(self, op):
        """Keeps sizes consistent, so that more mutants get past the verifier."""
        old, new = self.pick([r"\?", "8", "5", "4", "2"]), self.pick(SIZES)

        def change(text):
            return re.sub(rf"(?:(?<=[<x]){old}(?=x)|(?<=columns = ){old}\b)", new, text)

        properties = {key: change(value) for key, value in op.properties.items()}
        return Op(op.name, properties, *(list(map(change, t)) for t in (op.operands, op.results)))

    def change_arity(self, op):
        operands, results = list(op.operands), list(op.results)
        self.splice(self.pick([operands, results]), self.pick(self.pick(self.ops).operands))
        return replace(op, operands=operands, results=results)

    def change_segment(self, op):
        """Adds or removes an optional or variadic operand, and accounts for it."""
        key = "operandSegmentSizes"
        sizes = [int(n) for n in re.findall(r" (\d)\b", op.properties.get(key, ""))]
        if not sizes:
            return self.change_arity(op)
        segment, count = self.random.randrange(len(sizes)), self.random.randrange(3)
        start, operands = sum(sizes[:segment]), list(op.operands)
        added = self.random.choices(self.pick(self.ops).operands, k=count)
        operands[start : start + sizes[segment]] = added
        sizes[segment] = count
        segments = f"array<i32: {', '.join(map(str, sizes))}>"
        return replace(op, operands=operands, properties=op.properties | {key: segments})

    def change_property(self, op):
        properties = dict(op.properties)
        donor = self.pick(
            [other for other in self.ops if other.name == op.name] + [self.pick(self.ops)]
        )
        key, value = self.pick(list(donor.properties.items()))
        choice = self.random.randrange(4)
        if choice == 0:
            properties.pop(key, None)
        else:
            properties[key] = self.change_text(value) if value and choice == 1 else value
        return replace(op, properties=properties)

    def create(self):
        if self.random.randrange(4) == 0:
            before, op, after = self.pick(self.functions)
            return before + self.change_text(op) + after
        op = self.pick(self.ops)
        changes = [self.change_one_type, self.change_everywhere, self.change_arity]
        changes += [self.change_segment, self.change_property, self.change_property]
        for change in self.random.choices(changes, k=self.pick([1, 1, 2, 3])):
            op = change(op)
        return str(op)


def run(command, mutants):
    """The outputs of the mutants; a refused one has none. Exits on a crash or a hang."""
    try:
        result = subprocess.run(
            [*command, "--split-input-file"],
            input=SEPARATOR.join(mutants).encode(),
            capture_output=True,
            timeout=300,
        )
        errors = result.stderr.decode(errors="replace")
        survived = result.returncode in (0, 1) and not re.search("LLVM ERROR|Sanitizer", errors)
    except subprocess.TimeoutExpired:
        errors, survived = "timed out", False
    if survived:
        return [output for output in result.stdout.decode().split(SEPARATOR) if output.strip()]
    if len(mutants) > 1:
        run(command, mutants[: len(mutants) // 2])
        run(command, mutants[len(mutants) // 2 :])
    sys.exit(f"{' '.join(command)} died on:\n{SEPARATOR.join(mutants)}\n{errors[-4000:]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=BATCH)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pipeline", default="rowq-lower-to-linalg", help="for valid mutants")
    options = parser.parse_args()

    mutator = Mutator(options.seed)
    accepted = 0
    for start in range(0, options.count, BATCH):
        mutants = [mutator.create() for _ in range(min(BATCH, options.count - start))]
        valid = run(["rowq-opt"], mutants)
        accepted += len(valid)
        for step in ("verify-roundtrip", options.pipeline):
            if len(run(["rowq-opt", f"--{step}"], valid)) != len(valid):
                failed = next(one for one in valid if not run(["rowq-opt", f"--{step}"], [one]))
                sys.exit(f"--{step} fails on valid IR:\n{failed}")
    print(f"{accepted} accepted, {options.count - accepted} refused")


if __name__ == "__main__":
    main()
