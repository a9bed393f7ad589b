"""IR within the limits of docs/limits.md works, and IR past them is refused."""

import codecs
import subprocess
import threading

import numpy as np
import pytest
from capped import capped
from numpy.testing import assert_array_equal
from values import commands

import rowq
from rowq.ir import Module

T = "tensor<4xf32>"
X = np.arange(4, dtype="f4")
IDENTITY = f"func.func @f(%x: {T}) -> {T} {{ return %x : {T} }}"
TOOLS = ["rowq-opt", "rowq-compile", "rowq-run"]


def holding(attribute):
    return f"module attributes {{test.a = {attribute}}} {{}}"


def chain(count, first, link, sigil="#"):
    """Aliases that each hold the one before, as @ in `link`, and the name of the last."""
    lines = [f"{sigil}a{k} = {link.replace('@', f'{sigil}a{k - 1}')}" for k in range(1, count + 1)]
    return "\n".join([f"{sigil}a0 = {first}", *lines, ""]), f"{sigil}a{count}"


def aliased(*arguments):
    aliases, last = chain(*arguments)
    return aliases + holding(last)


def located(count, link):
    aliases, last = chain(count, 'loc("model.py":1:1)', link)
    return f"{aliases}{IDENTITY} loc({last})"


def affine(expression):
    return holding(f"affine_map<(d0, d1) -> ({expression})>")


#: How to make each kind of IR, a size that is within the limits, and one that is not.
NESTED = {
    "regions": (lambda n: "module {" * n + "}" * n, 256, 100_000),
    "regions, just": (lambda n: '"builtin.module"() ({^b:' * n + "}) : () -> ()" * n, 256, 257),
    "arrays": (lambda n: holding("[" * n + "]" * n), 4000, 100_000),
    "dictionaries": (lambda n: holding("{a = " * n + "1" + "}" * n), 200, 100_000),
    "tuples": (lambda n: holding("tuple<" * n + ">" * n), 4000, 100_000),
    "functions": (lambda n: holding("(" * n + "i1" + ") -> i1" * n), 4000, 100_000),
    "dialect types": (lambda n: holding("!llvm.array<1 x " * n + "i1" + ">" * n), 500, 100_000),
    "literals": (lambda n: holding(f"dense<{'[' * n}1{']' * n}> : tensor<{'1x' * n}i8>"), 9, 9000),
    "names": (lambda n: IDENTITY + " loc(" + '"a"(' * n + "unknown" + ")" * n + ")", 4000, 100_000),
    "integers": (lambda n: holding("9" * n + " : i4096"), 1000, 10_000_000),
    "hexadecimal": (lambda n: holding("0x" + "f" * n + " : i4096"), 500, 10_000_000),
    "sums": (lambda n: affine(" + ".join(["d0", "d1"] * n)), 100, 100_000),
    "negations": (lambda n: affine("- " * n + "d0"), 200, 1_000_000),
    "parentheses": (lambda n: affine("(" * n + "d0" + ")" * n), 4000, 100_000),
    "remainders": (lambda n: affine("(" * n + "d0" + " + d1) mod 7" * n), 8, 40),
    "type aliases": (lambda n: aliased(n, "i1", "tuple<@>", "!"), 4000, 100_000),
    "call stacks": (lambda n: located(n, 'loc(callsite("f" at @))'), 2000, 100_000),
    "doubled types": (lambda n: aliased(n, "i1", "tuple<@, @>", "!"), 16, 60),
    "doubled arrays": (lambda n: aliased(n, "1", "[@, @]"), 16, 60),
    "doubled locations": (lambda n: located(n, "loc(callsite(@ at @))"), 16, 60),
}


def on_small_stack(action):
    outcome = []
    threading.stack_size(64 << 10)
    thread = threading.Thread(target=lambda: outcome.append(action()))
    thread.start()
    thread.join()
    assert outcome, "the thread raised an exception"


def refused(match="past the limit of"):
    return pytest.raises(rowq.CompileError, match=match)


def run_tool(name, source, *flags):
    command = [commands.find(name), "-", *flags]
    return subprocess.run(command, input=source, capture_output=True, check=False)


@capped
def test_nesting_on_a_small_stack():
    def check():
        for name, (make, within, past) in NESTED.items():
            print(name, flush=True)
            module = Module(make(within))
            assert str(Module(module.bytecode())) == str(module)
            with refused():
                Module(make(past))
        for target in ("cpu", "interpreter"):
            assert_array_equal(rowq.compile(NESTED["call stacks"][0](2000), target)(X), X)
            assert_array_equal(rowq.compile(calls(255, 1), target)(X), 2 * X)

    on_small_stack(check)


def test_what_only_looks_nested_is_read():
    many = 5000
    Module(f"// {'(' * many}\n" + holding(f'"\\"{"[" * many}"'))
    Module(holding(f"dense<{[-1.5e-9] * many}> : tensor<{many}xf32>"))
    Module(holding(f"affine_set<(d0) : ({', '.join(['d0 <= 9', 'd0 - 1 >= 0'] * many)})>"))
    lines = "".join(f"%a-{k} = arith.constant -1 : i8\n" for k in range(many))
    Module(f"func.func @f() {{ {lines} return }}")


def to_bytecode(text, *flags):
    """Upstream's own writer has no limits."""
    script = 'ulimit -s hard; exec "$@"'
    command = [commands.find("mlir-opt"), "--emit-bytecode", *flags]
    return commands.run("bash", "-c", script, "-", *command, input=text.encode())


@capped
def test_bytecode_has_the_same_limits():
    sizes = {"regions": 3000, "arrays": 30_000, "tuples": 5000, "sums": 1000, "remainders": 40}
    sizes |= {"call stacks": 5000, "dialect types": 4200}
    for name, size in sizes.items():
        bytecode = to_bytecode(NESTED[name][0](size))
        with refused():
            Module(bytecode)
        assert b"past the limit of" in run_tool("rowq-opt", bytecode).stderr, name
    with refused("number of parts"):
        Module(to_bytecode(aliased(23, "1", "[@, @]")))


@pytest.mark.parametrize("version", range(7))
def test_regions_are_counted_in_every_version_of_bytecode(version):
    def make(depth):
        body = loops(3) if version == 6 else IDENTITY
        text = body + "module {" * (depth - 1) + "}" * (depth - 1)
        return to_bytecode(text, f"--emit-bytecode-version={version}")

    Module(make(256))
    with refused("nesting of regions"):
        Module(make(257))


@capped
def test_attributes_that_hold_each_other_in_bytecode():
    bytecode = Module(holding("[" * 10 + "]" * 10)).bytecode()
    # Each array is its kind, its length and the number of its element. The last is empty.
    for position in range(len(bytecode) - 4):
        if bytecode[position : position + 2] + bytecode[position + 3 : position + 5] == b"\1\3\1\1":
            end = position + 2
            cycle = bytecode[:end] + bytes([bytecode[end] - 16]) + bytecode[end + 1 :]
            with refused():
                Module(cycle)
            return
    raise AssertionError("the arrays were not found")


@pytest.mark.parametrize("tool", TOOLS)
@capped
def test_tools_refuse_deep_text(tool):
    for name in ("regions", "tuples", "negations", "doubled types"):
        make, _, past = NESTED[name]
        done = run_tool(tool, make(past).encode())
        assert done.returncode == 1 and b"past the limit of" in done.stderr, name


@pytest.mark.parametrize("tool", TOOLS)
def test_tools_take_a_byte_order_mark(tool):
    text = "func.func @f() -> i8 {\r\n %0 = arith.constant 7 : i8\r\n return %0 : i8 }"
    plain, marked = (run_tool(tool, text.encode(e)) for e in ("utf-8", "utf-8-sig"))
    assert (marked.returncode, marked.stdout) == (0, plain.stdout) and plain.stdout
    wide = run_tool(tool, text.encode("utf-16"))
    assert wide.returncode == 1 and b"UTF-16" in wide.stderr


def test_byte_order_marks():
    assert str(Module(codecs.BOM_UTF8 + IDENTITY.encode())) == str(Module(IDENTITY))
    assert_array_equal(rowq.compile("\ufeff" + IDENTITY)(X), X)
    for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"):
        with refused("UTF-16 or UTF-32; save it as UTF-8"):
            Module(IDENTITY.encode(encoding))


def calls(depth, fan):
    """Each function calls the next `fan` times, and the last doubles its argument."""
    text = f"func.func private @g{depth}(%v0: {T}) -> {T} {{"
    text += f"%r = arith.addf %v0, %v0 : {T}\n return %r : {T} }}\n"
    for k in reversed(range(depth)):
        text += f"func.func {'private' * (k > 0)} @g{k}(%v0: {T}) -> {T} {{\n"
        text += "".join(f"%v{i + 1} = call @g{k + 1}(%v{i}) : ({T}) -> {T}\n" for i in range(fan))
        text += f"return %v{fan} : {T} }}\n"
    return text


@pytest.mark.parametrize("target", ["cpu", "interpreter"])
@capped
def test_calls(target):
    assert_array_equal(rowq.compile(calls(4, 2), target)(X), X * 2**16)
    with refused("ops that inlining adds past the limit of 262144"):
        rowq.compile(calls(60, 2), target)
    with refused("256"):
        rowq.compile(calls(5000, 1), target)
    # What nothing calls is not inlined.
    unused = calls(60, 2).replace("func.func  @g0", "func.func private @g0")
    assert_array_equal(rowq.compile(unused + IDENTITY, target)(X), X)
    everyone = "".join(f"call @g{k}() : () -> ()\n" for k in range(30))
    with refused("recurs"):
        rowq.compile(
            "".join(f"func.func @g{k}() {{ {everyone} return }}" for k in range(30)), target
        )


def function(body, result):
    return f"""func.func @f(%a0: {T}, %n: i32) -> {T} {{
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        {body}
        return {result} : {T} }}"""


def loop(result, carried, start, body, yielded):
    return f"""{result} = scf.for %i{result[1:]} = %zero to %n step %one
        iter_args({carried} = {start}) -> {T} : i32 {{ {body} scf.yield {yielded} : {T} }}\n"""


def loops(depth):
    body = f"%r{depth + 1} = arith.addf %a{depth}, %a0 : {T}\n"
    for k in range(depth, 0, -1):
        body = loop(f"%r{k}", f"%a{k}", f"%a{k - 1}", body, f"%r{k + 1}")
    return function(body, "%r1")


@capped
def test_nested_loops_that_carry_a_tensor():
    f = rowq.compile(loops(40))
    assert_array_equal(f(X, 1), 2 * X)
    assert_array_equal(f(X, 0), X)
    assert_array_equal(rowq.compile(loops(8))(X, 2), 257 * X)
    with refused("give tensors past the limit of 64"):
        rowq.compile(loops(65))


@capped
def test_a_long_chain_of_ops_in_place():
    body = "".join(f"%a{k + 1} = arith.addf %a{k}, %a0 : {T}\n" for k in range(200))
    ir = function(body + f"%r = arith.subf %a200, %a64 : {T}\n", "%r")
    assert_array_equal(rowq.compile(ir)(X, 0), 136 * X)


@capped
def test_a_deep_pipeline():
    with pytest.raises(ValueError, match="past the limit"):
        Module("").run("builtin.module(" * 100_000 + ")" * 100_000)


@pytest.mark.parametrize("start", ["%a0", "%view"])
@capped
def test_branches_and_loops_in_a_row_inside_a_loop(start):
    body = ""
    for k in range(1, 31, 2):
        body += f"""%k{k} = arith.constant {k // 2} : i32
            %p{k} = arith.cmpi sgt, %n, %k{k} : i32
            %b{k} = scf.if %p{k} -> {T} {{
              %x = arith.addf %b{k - 1}, %a0 : {T}
              scf.yield %x : {T} }} else {{ scf.yield %b{k - 1} : {T} }}\n"""
        body += loop(f"%b{k + 1}", "%y", f"%b{k}", f"%x = arith.addf %y, %a0 : {T}\n", "%x")
    view = f"""%twice = tensor.concat dim(0) %a0, %a0 : ({T}, {T}) -> tensor<8xf32>
        %view = tensor.extract_slice %twice[1] [4] [2] : tensor<8xf32> to {T}\n"""
    f = rowq.compile(function(view + loop("%r", "%b0", start, body, "%b30"), "%r"))
    first = X if start == "%a0" else np.tile(X, 2)[1::2]
    assert_array_equal(f(X, 3), first + 3 * (3 + 15 * 3) * X)


@capped
def test_a_chain_of_affine_ops_is_not_composed():
    step = "affine_map<(d0) -> (d0 floordiv 2 + d0 mod 3 + 50)>"
    body = "".join(f"%v{k + 1} = affine.apply {step}(%v{k})\n" for k in range(60))
    expected = 1000
    for _ in range(60):
        expected = expected // 2 + expected % 3 + 50
    f = rowq.compile(f"func.func @f(%v0: index) -> index {{ {body} return %v60 : index }}")
    assert f(1000) == expected


@capped
def test_a_chain_that_doubles_a_tensor():
    wide = "tensor<?xf32>"
    body = "".join(
        f"%v{k + 1} = tensor.concat dim(0) %v{k}, %v{k} : ({wide}, {wide}) -> {wide}\n"
        for k in range(40)
    )
    f = rowq.compile(f"func.func @f(%v0: {wide}) -> {wide} {{ {body} return %v40 : {wide} }}")
    assert f(X[:0]).shape == (0,)


def splat(type, value="1.5"):
    return f"""func.func @f() -> tensor<{type}> {{
        %c = arith.constant dense<{value}> : tensor<{type}>
        return %c : tensor<{type}> }}"""


@capped
def test_a_repeated_constant_is_not_stored():
    assert len(Module(splat("1000000x1000000xf32")).emit("asm", "cpu")) < 20_000
    assert_array_equal(rowq.compile(splat("300x1000xf32"))(), np.full((300, 1000), 1.5, "f4"))


@capped
def test_static_sizes():
    with refused("too large"):
        rowq.compile(splat(f"{2**32}x{2**32}xf32"))
    with refused("too large"):
        rowq.compile(splat(f"{2**62}xf32"))
    for value in [
        f"arith.constant dense<1> : vector<{10**9}xi8>",
        "arith.constant 1 : i100000",
        f"arith.constant sparse<[[0]], [1]> : tensor<{10**10}xi8>",
        f"tensor.empty() : tensor<{'1x' * 1000}i8>",
    ]:
        with refused():
            rowq.compile(f"func.func @f() {{ %0 = {value}\n return }}")


@capped
def test_long_chains_compile_and_longer_ones_are_refused():
    def chain(count):
        wide = "tensor<?xf32>"
        body = "".join(f"%v{k + 1} = arith.addf %v{k}, %v0 : {wide}\n" for k in range(count))
        return f"func.func @f(%v0: {wide}) -> {wide} {{ {body} return %v{count} : {wide} }}"

    assert_array_equal(rowq.compile(chain(200))(X), 201 * X)
    with refused("4097 ops that compute tensors.* past the limit of 4096"):
        rowq.compile(chain(4097))
    with refused("past the limit of 4096"):
        rowq.compile(calls(13, 2))
