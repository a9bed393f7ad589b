"""Generates programs of many ops, in which values are shared, kept and returned more than once."""

from . import data, gen_affine, gen_bags, gen_layouts, gen_rowwise
from .data import COUNTS, FLAVOURS, Format, storage
from .program import Dynamic, like

PARTS = [gen_affine.quantize, gen_affine.mul, gen_rowwise.quantize_rowwise, gen_bags.bag]


def several(p, c):
    """Programs that have nothing to do with each other, in one function."""
    for part in range(c.pick("parts", [2, 3])):
        c.prefix = f"part{part}_"
        PARTS[c.pick("kind", range(len(PARTS)))](p, c)
    c.prefix = ""


# Each step takes a matrix of f32 and gives another, exactly. It may add other results to `kept`.


def affine(p, c, x, kept):
    code, blocks = c.pick("code", ["i8", "u4", "i16"]), (x.shape[0], 1)
    text = f"rowq.choose_qparams <{code}> <asymmetric> {x} block [1, ?]"
    scale, zero = p.op(text, (blocks, "f32"), (blocks, "i32"))
    params = f"{scale}, {zero} block [1, ?]"
    codes = p.op(f"rowq.quantize <{code}> {x}, {params}", (x.shape, storage(code)))
    kept += [scale, codes]
    return p.op(f"rowq.dequantize <{code}> {codes}, {params}", (x.shape, "f32"))


def rowwise(p, c, x, kept):
    if x.shape[1] % 32 == 0 and c.flag("in_blocks"):
        # Not mxfp4, which would report any row of several that is not finite.
        names = [name for name in gen_layouts.WRITABLE if name != "mxfp4"]
        format = gen_layouts.pick_preset(c, names=names, columns=x.shape[1])
    else:
        format = Format.pick(c, data.ROWWISE, columns=x.shape[1])
    rows = p.op(f"rowq.quantize_rowwise {format} {x}", format.packed(x.shape[:1]))
    kept.append(rows)
    return p.op(f"rowq.dequantize_rowwise {format} {rows}", (x.shape, "f32"))


def lookup(p, c, x, kept):
    mode, bags = c.pick("mode", ["none", "max"]), c.size("bags", COUNTS)
    shape = (bags,) if mode == "none" else (bags, 3)
    indices = p.input(c.rng.integers(-1, x.shape[0] + 1, shape), "i32", shape)
    text = f"rowq.embedding_bag <{mode}> {x} indices({indices}) bounds <skip>"
    return p.op(text, ((bags, x.shape[1]), "f32"))


def arithmetic(p, c, x, kept):
    other = p.input(data.floats(c.rng, x.shape, "f32", "normal"), "f32", x.shape)
    name = c.pick("name", ["addf", "subf", "maximumf"])
    return p.op(f"arith.{name} {x}, {other}", (x.shape, "f32"), types="{results}")


def narrow(p, c, x, kept):
    kept.append(p.convert(x, c.pick("element", ["f16", "bf16"])))
    return p.convert(kept[-1], "f32")


def concat(p, c, x, kept):
    (rows, columns), other = x.shape, rowwise(p, c, x, kept) if c.flag("another") else x
    dim = c.pick("dim", [0, 1])
    shape = (rows, 2 * columns) if dim else (like(rows, 2 * rows), columns)
    return p.op(f"tensor.concat dim({dim}) {x}, {other}", (shape, "f32"))


def columns(p, c, x, kept):
    rows, width = x.shape
    if rows == 0 and not isinstance(rows, Dynamic):
        # Upstream takes even the offset 0 to be out of bounds.
        return x
    first, step = min(c.pick("first", [0, 1, 5]), width - 1), c.pick("step", [1, 1, 2])
    count, size = len(range(first, width, step)), rows
    if isinstance(rows, Dynamic):
        size = f"%rows{len(p.ops)}"
        p.ops.append(f"{size}_dim = arith.constant 0 : index")
        p.ops.append(f"{size} = tensor.dim {x}, {size}_dim : {x.type}")
    text = f"tensor.extract_slice {x}[0, {first}] [{size}, {count}] [1, {step}]"
    return p.op(text, ((rows, count), "f32"), types="{operands} to {results}")


STEPS = {f.__name__: f for f in [rowwise, affine, lookup, arithmetic, narrow, concat, columns]}


def chain(p, c):
    shape = c.size("rows", COUNTS), c.pick("columns", data.WIDTHS[:-5])
    flavour = c.pick("flavour", FLAVOURS, per_round=True)
    matrices, kept = [p.input(data.floats(c.rng, shape, "f32", flavour), "f32", shape)], []
    for step in range(c.pick("steps", [1, 2, 3, 4, 6])):
        apply = STEPS[c.pick(f"step{step}", STEPS)]
        c.prefix = f"step{step}_"
        x = matrices[-1 - c.pick("back", [0, 0, 0, 1, 2]) % len(matrices)]
        matrices.append(apply(p, c, x, kept))
        c.prefix = ""
    values = matrices + kept
    extras = range(c.pick("extras", [0, 1, 2, 3]))
    p.returns(matrices[-1], *(values[c.pick(f"extra{i}", range(len(values)))] for i in extras))
