"""Operands for which upstream's ops are undefined give a fault or a stated value."""

import numpy as np
import pytest
from capped import capped
from numpy.testing import assert_array_equal

import rowq

BOTH = pytest.mark.parametrize("target", ["cpu", "interpreter"])
LEAST, MOST = -(2**63), 2**63 - 1


def truncate(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


SIGNED = {
    "divs": truncate,
    "rems": lambda a, b: a - b * truncate(a, b),
    "ceildivs": lambda a, b: -(-a // b),
    "floordivs": lambda a, b: a // b,
}
UNSIGNED = {
    "divu": lambda a, b: a // b,
    "remu": lambda a, b: a % b,
    "ceildivu": lambda a, b: -(-a // b),
}


def binary(op, type):
    return f"""func.func @f(%a: {type}, %b: {type}) -> {type} {{
        %r = {op}
        return %r : {type} }}"""


def fault(match):
    return pytest.raises(ValueError, match=match)


@pytest.mark.parametrize("bits", [8, 64])
@BOTH
@capped
def test_divisions_of_tensors(target, bits):
    least, most, type = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, f"tensor<?xi{bits}>"
    for name, divide in (SIGNED | UNSIGNED).items():
        f = rowq.compile(binary(f"arith.{name}i %a, %b : {type}", type), target)
        dtype = f"{'i' if name in SIGNED else 'u'}{bits // 8}"
        values = np.array([least, least + 1, -7, -2, -1, 0, 1, 2, 7, most]).astype(dtype).tolist()
        pairs = [(a, b) for a in values for b in values if b and (a, b) != (least, -1)]
        a, b = np.array(pairs, dtype).T
        assert f(a, b).view(dtype).tolist() == [divide(*pair) for pair in pairs], name
        with fault("divides by zero"):
            f([1, 2, 3], [1, 0, 1])
        if name == "rems":
            assert f([least], [-1]) == 0
        elif name in SIGNED:
            with fault(f"least {bits}-bit integer by -1"):
                f([least], [-1])


@capped
def test_divisions_of_indices():
    for name, divide in (SIGNED | UNSIGNED).items():
        f = rowq.compile(binary(f"index.{name} %a, %b", "index"))
        for pair in [(7, 2)] + [(-7, 2), (MOST, -1), (LEAST, 2)] * (name in SIGNED):
            assert f(*pair) == divide(*pair), name
        with fault("divides by zero"):
            f(1, 0)


@capped
def test_other_spellings_of_division():
    T, V = "tensor<2xi32>", "vector<2x2xi32>"
    named = rowq.compile(binary(f"linalg.div ins(%a, %b : {T}, {T}) outs(%a : {T}) -> {T}", T))
    assert_array_equal(named([7, 8], [2, 4]), [3, 2])
    with fault("divides by zero"):
        named([7, 8], [2, 0])
    vectors = rowq.compile(f"""func.func @f(%a: i32, %b: i32) -> i32 {{
        %x = vector.broadcast %a : i32 to {V}
        %y = vector.insert %b, %x[1, 0] : i32 into {V}
        %z = arith.divsi %x, %y : {V}
        %r = vector.extract %z[1, 0] : i32 from {V}
        return %r : i32 }}""")
    assert vectors(7, 2) == 3
    with fault("divides by zero"):
        vectors(7, 0)
    constant = "func.func @f(%a: i8) -> i8 { %z = arith.constant 0 : i8\n"
    with fault("divides by zero"):
        rowq.compile(constant + "%r = arith.remui %a, %z : i8\n return %r : i8 }")(1)


@capped
def test_each_division_in_a_row_of_wide_ones_is_checked():
    f = rowq.compile("""func.func @f(%a: i64, %b: i64, %c: i64) -> i64 {
        %x = arith.extsi %a : i64 to i128
        %y = arith.extsi %b : i64 to i128
        %z = arith.extsi %c : i64 to i128
        %square = arith.muli %x, %x : i128
        %0 = arith.divsi %square, %y : i128
        %1 = arith.divsi %0, %z : i128
        %r = arith.trunci %1 : i128 to i64
        return %r : i64 }""")
    assert f(2**40, 2**30, -1) == -(2**50)
    for divisors in [(0, 1), (1, 0)]:
        with fault("divides by zero"):
            f(1, *divisors)


@capped
def test_affine_divisions():
    for name, expected in {"floordiv": -4, "ceildiv": -3, "mod": 1}.items():
        op = f"affine.apply affine_map<(d0)[s0] -> (d0 {name} s0)>(%a)[%b]"
        f = rowq.compile(binary(op, "index"))
        assert f(-7, 2) == expected
        for divisor in (0, -1):
            with fault(f"divides by {divisor}, expected a positive"):
                f(LEAST, divisor)
        with pytest.raises(rowq.CompileError, match="divides by 0"):
            rowq.ir.Module(binary(op.replace(" s0)", " 0)"), "index"))


def test_kernels_of_rowq_ops_and_safe_constants_get_no_checks():
    T = "tensor<?xi32>"
    ir = """func.func @f(%x: tensor<?x?xi8>, %s: tensor<?x?xf32>, %a: i32)
        -> (tensor<?x?xf32>, i32) {
        %0 = rowq.dequantize <i8> %x, %s block [3, 5]
            : (tensor<?x?xi8>, tensor<?x?xf32>) -> tensor<?x?xf32>
        %c = arith.constant 7 : i32
        %1 = arith.divsi %a, %c : i32
        return %0, %1 : tensor<?x?xf32>, i32 }"""
    work = rowq.ir.Module(ir).emit("vector", "cpu").partition("@rowq_run_f")[2]
    assert "arith.divsi" in work and "report" not in work
    assert "report" in rowq.ir.Module(binary(f"arith.divsi %a, %b : {T}", T)).emit("vector", "cpu")


@BOTH
@capped
def test_long_shifts_shift_out_every_bit(target):
    T, counts = "tensor<?xi32>", [1, 31, 32, 33, 64, -1]
    for name, expected in {
        "shli": [-10, -(2**31), 0, 0, 0, 0],
        "shrui": [2**31 - 3, 1, 0, 0, 0, 0],
        "shrsi": [-3, -1, -1, -1, -1, -1],
    }.items():
        f = rowq.compile(binary(f"arith.{name} %a, %b : {T}", T), target)
        assert f([-5] * 6, counts).tolist() == expected


def counting(type, flag=""):
    return rowq.compile(f"""func.func @f(%begin: {type}, %end: {type}, %step: {type}) -> i32 {{
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %r = scf.for {flag} %i = %begin to %end step %step iter_args(%n = %zero) -> i32
            {"" if type == "index" else ": " + type} {{
          %next = arith.addi %n, %one : i32
          scf.yield %next : i32
        }}
        return %r : i32 }}""")


@capped
def test_loop_steps():
    f = counting("i8")
    for begin in (-128, -1, 0, 120, 127):
        for end in (-128, 0, 121, 126, 127):
            for step in (1, 2, 7, 127):
                steps = range(begin, end, step)
                if steps and steps[-1] + step > 127:
                    with fault(f"up to {end} in steps of {step} overflows"):
                        f(begin, end, step)
                else:
                    assert f(begin, end, step) == len(steps)
    for f in map(counting, ["i8", "index"]):
        for step in (0, -1):
            with fault(f"the step {step}, expected a positive"):
                f(0, 10, step)
    assert counting("i8", "unsigned")(0, np.uint8(200), 50) == 4


@BOTH
@capped
def test_a_size_that_divides_by_zero(target):
    f = rowq.compile(
        """func.func @f(%x: f32, %a: index, %b: index) -> tensor<?xf32> {
        %n = arith.ceildivui %a, %b : index
        %r = tensor.splat %x[%n] : tensor<?xf32>
        return %r : tensor<?xf32> }""",
        target,
    )
    assert_array_equal(f(1.0, 7, 2), [1] * 4)
    with fault("divides by zero"):
        f(1.0, 2**60, 0)


def summing(sizes, arguments):
    """A function with a temporary of the sizes %a and %b."""
    return f"""func.func @f({arguments}) -> tensor<f32> {{
        {sizes}
        %one = arith.constant 1.0 : f32
        %empty = tensor.empty(%a, %b) : tensor<?x?xf32>
        %ones = linalg.fill ins(%one : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
        %zero = arith.constant dense<0.0> : tensor<f32>
        %r = linalg.reduce {{ arith.addf }} ins(%ones : tensor<?x?xf32>) outs(%zero : tensor<f32>)
            dimensions = [0, 1]
        return %r : tensor<f32> }}"""


@BOTH
@capped
def test_sizes_of_a_temporary(target):
    f = rowq.compile(summing("", "%a: index, %b: index"), target)
    assert f(3, 5) == 15
    with fault("dimension 0 has the negative size -3"):
        f(-3, -5)
    for sizes in [(2**32, 2**32), (2**62, 1), (2**31, 2**31)]:
        with fault("too large|out of memory"):
            f(*sizes)

    # Empty arguments can have any size.
    dims = """%c = arith.constant 0 : index
        %a = tensor.dim %x, %c : tensor<?x0xi8>
        %b = tensor.dim %x, %c : tensor<?x0xi8>"""
    f = rowq.compile(summing(dims, "%x: tensor<?x0xi8>"), target)
    assert f(np.empty((3, 0), "i1")) == 9
    with pytest.raises((ValueError, rowq.DeviceError), match="memory"):
        f(np.empty((2**32, 0), "i1"))


@BOTH
@capped
def test_sizes_that_wrap_around_to_fit(target):
    def compile(op, result):
        return rowq.compile(
            f"""func.func @f(%x: tensor<?xf32>, %a: index, %b: index) -> {result} {{
            %r = {op} {result}
            return %r : {result} }}""",
            target,
        )

    x = np.arange(8, dtype="f4")
    part = compile("tensor.extract_slice %x[3] [%a] [%b] : tensor<?xf32> to", "tensor<?xf32>")
    assert_array_equal(part(x, 3, 2), [3, 5, 7])
    with fault("a slice reaches"):
        part(x, 5, 2**62)
    with fault("negative size -1"):
        part(x, -1, 1)
    op = "tensor.expand_shape %x [[0, 1]] output_shape [%a, %b] : tensor<?xf32> into"
    expand = compile(op, "tensor<?x?xf32>")
    assert_array_equal(expand(x, 2, 4), x.reshape(2, 4))
    with fault("negative size -2"):
        expand(x, -2, -4)
    with fault("too large|has size 8"):
        expand(x, 2**62 + 2, 4)


@BOTH
@capped
def test_an_indexing_map_stays_inside_at_both_ends(target):
    T = "tensor<?xf32>"

    def compile(position):
        op = f"""linalg.generic {{iterator_types = ["parallel"], indexing_maps =
            [affine_map<(d0) -> ({position})>, affine_map<(d0) -> (d0)>]}}
            ins(%a : {T}) outs(%b : {T})
            {{ ^bb(%x: f32, %y: f32): linalg.yield %x : f32 }} -> {T}"""
        return rowq.compile(binary(op, T), target)

    x = np.arange(4, dtype="f4")
    assert_array_equal(compile("3 - d0")(x, x), x[::-1])
    with fault("position 4 of"):
        compile("4 - d0")(x, x)
    with fault("position -1 of"):
        compile("d0 - 1")(x, x)
