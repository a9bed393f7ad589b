"""Generates networks of linalg ops, which may start from lookups.

Whatever is summed is a whole number, and small, so the order of a sum does not show.
"""

from .program import Dynamic, like, listed

ROWS = [1, 0, 2, 5, 7, 33, 130]
WIDTHS = [16, 1, 3, 13, 27, 64, 70, 150]
LETTERS = "abcdefg"


def whole(p, c, shape, element="f32"):
    return p.input(c.rng.integers(-3, 4, shape), element, shape)


def width(c, name):
    return c.size(name, WIDTHS, static_one_in=1 if c.flag(f"fixed_{name}") else 2)


def size_of(p, value, dim):
    name = f"%size{len(p.ops)}"
    p.ops.append(f"{name}_dim = arith.constant {dim} : index")
    p.ops.append(f"{name} = tensor.dim {value}, {name}_dim : {value.type}")
    return name


def empty(p, dims, element="f32"):
    """Each of `dims` is a value and one of its dimensions, or None for a size of 1."""
    shape = [dim[0].shape[dim[1]] if dim else 1 for dim in dims]
    sizes = [size_of(p, *dim) for dim, size in zip(dims, shape) if isinstance(size, Dynamic)]
    return p.op(f"tensor.empty({listed(sizes)})", (shape, element), types="{results}")


def filled(p, dims, number=0.0):
    start, name = empty(p, dims), f"%fill{len(p.ops)}"
    p.ops.append(f"{name} = arith.constant {number} : f32")
    text = f"linalg.fill ins({name} : f32) outs({start} : {start.type}) -> {start.type}"
    return p.op(text, (start.shape, "f32"), types="")


def named(p, name, inputs, start, suffix=None):
    ins = f"ins({listed(inputs)} : {listed(x.type for x in inputs)})"
    text = f"linalg.{name} {ins} outs({start} : {start.type}) {suffix or f'-> {start.type}'}"
    return p.op(text, (start.shape, start.element), types="")


def generic(p, formula, inputs, body, element="f32", starts=None):
    """`formula` is as for einsum, with 0 for a size of 1. The body takes %x0... and gives %y."""
    sources, target = formula.split("->")
    sources = sources.split(",")
    loops = sorted(set(formula) - set(",->0"))
    where = {k: (x, i) for x, keys in zip(inputs, sources) for i, k in enumerate(keys) if k != "0"}
    starts = starts or [empty(p, [where.get(k) for k in target], element)]
    maps = [f"affine_map<({listed(loops)}) -> ({listed(keys)})>" for keys in sources]
    maps += [f"affine_map<({listed(loops)}) -> ({listed(target)})>"] * len(starts)
    kinds = ['"parallel"' if k in target else '"reduction"' for k in loops]
    types = listed(x.type for x in starts)
    results = listed(["%y", "%z"][: len(starts)])
    text = f"""linalg.generic {{indexing_maps = [{listed(maps)}],
        iterator_types = [{listed(kinds)}]}}
        ins({listed(inputs)} : {listed(x.type for x in inputs)}) outs({listed(starts)} : {types}) {{
        ^bb0({listed(f"%x{i}: {x.element}" for i, x in enumerate([*inputs, *starts]))}): {body}
        linalg.yield {results} : {listed(x.element for x in starts)} }} -> ({types})"""
    return p.op(text, *((x.shape, x.element) for x in starts), types="")


def keys_of(x):
    return LETTERS[: len(x.shape)]


def dims_of(x):
    return [(x, dim) for dim in range(len(x.shape))]


def elementwise(p, x, body, element="f32"):
    return generic(p, f"{keys_of(x)}->{keys_of(x)}", [x], body, element)


def tame(p, x, factor=1.0):
    """Gives whole numbers under 8 in magnitude that still depend on all digits of `x`."""
    body = f"""%k = arith.constant {factor} : f32 %m = arith.constant 7 : i32
        %s = arith.mulf %x0, %k : f32 %i = arith.fptosi %s : f32 to i32
        %r = arith.remsi %i, %m : i32 %y = arith.sitofp %r : i32 to f32"""
    return elementwise(p, x, body)


def transposed(p, x):
    order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
    start = empty(p, [(x, dim) for dim in order], x.element)
    return named(p, "transpose", [x], start, f"permutation = {order}")


def insert_unit(p, x, at):
    """Adds a dimension of size 1 after dimension `at`."""
    groups = [[d, d + 1] if d == at else [d + (d > at)] for d in range(len(x.shape))]
    sizes = [size_of(p, x, d) if isinstance(s, Dynamic) else s for d, s in enumerate(x.shape)]
    sizes.insert(at + 1, 1)
    shape = (*x.shape[: at + 1], 1, *x.shape[at + 1 :])
    text = f"tensor.expand_shape {x} {groups} output_shape [{listed(sizes)}]"
    return p.op(text, (shape, "f32"), types="{operands} into {results}")


PRODUCT = "%p = arith.mulf %x0, %x1 : f32 %y = arith.addf %x2, %p : f32"

# Each step takes a tensor of rank 2 or 3, of whole numbers under 8 in magnitude, and gives
# another. It may add other results to `kept`.


def combine(p, c, x, kept):
    keys = keys_of(x)
    other = c.pick("other", [keys, keys[-1], keys[:-1] + "0", keys[1:], keys[:-1], keys[::-1], ""])
    operand = whole(p, c, [1 if k == "0" else x.shape[keys.index(k)] for k in other])
    body = f"%y = arith.{c.pick('name', ['addf', 'mulf', 'maximumf'])} %x0, %x1 : f32"
    return tame(p, generic(p, f"{keys},{other}->{keys}", [x, operand], body))


def relu(p, c, x, kept):
    zeros = filled(p, dims_of(x))
    if c.flag("keeps_zeros", 3):
        kept.append(zeros)
    return p.op(f"arith.maximumf {x}, {zeros}", (x.shape, "f32"), types="{results}")


def dense(p, c, x, kept):
    layout = c.pick("layout", ["kn", "nk", "transposed", "half", "flipped"])
    keys, depth, outputs = keys_of(x), x.shape[-1], width(c, "outputs")
    shape = (depth, outputs) if layout == "kn" else (outputs, depth)
    weights = whole(p, c, shape, "f16" if layout == "half" else "f32")
    dims = [*dims_of(x)[:-1], (weights, int(layout == "kn"))]
    start = filled(p, dims)
    if c.flag("starts_from_bias"):
        suffix = f"dimensions = {list(range(len(keys) - 1))}"
        start = named(p, "broadcast", [whole(p, c, [outputs])], empty(p, dims), suffix)
    if layout in ("kn", "transposed"):
        weights = weights if layout == "kn" else transposed(p, weights)
        if len(keys) == 2:
            return tame(p, named(p, "matmul", [x, weights], start))
        each = empty(p, [(x, 0), *dims_of(weights)])
        each = named(p, "broadcast", [weights], each, "dimensions = [0]")
        return tame(p, named(p, "batch_matmul", [x, each], start))
    result = f"{keys[:-1]}n"
    if layout == "flipped":
        formula = f"n{keys[-1]},{keys}->{result}"
        return tame(p, generic(p, formula, [weights, x], PRODUCT, starts=[start]))
    body = PRODUCT
    if layout == "half":
        body = "%w = arith.extf %x1 : f16 to f32 " + body.replace("%x1", "%w")
    return tame(p, generic(p, f"{keys},n{keys[-1]}->{result}", [x, weights], body, starts=[start]))


def interact(p, c, x, kept):
    start = filled(p, [*dims_of(x)[:-1], dims_of(x)[-2]])
    name = "matmul" if len(x.shape) == 2 else "batch_matmul"
    return tame(p, named(p, name, [x, transposed(p, x)], start))


def normalize(p, c, x, kept):
    keys = keys_of(x)
    reduced = c.pick("reduced", [keys[-1], keys[-1], keys[-1], keys[0], keys[1:], keys])
    target = "".join("0" if k in reduced else k for k in keys)
    form = c.pick("form", ["kept", "dropped", "expanded"])
    if form == "expanded" and reduced != keys[-1]:
        form = "kept"
    stored = target if form == "kept" else target.replace("0", "")
    squares = elementwise(p, x, "%y = arith.mulf %x0, %x0 : f32")
    start = filled(p, [None if k == "0" else (x, keys.index(k)) for k in stored], 1.0)
    body = f"%y = arith.{c.pick('name', ['addf', 'maximumf'])} %x0, %x1 : f32"
    total = generic(p, f"{keys}->{stored}", [squares], body, starts=[start])
    if c.flag("keeps_total", 4):
        kept.append(total)
    if form == "expanded":
        total, stored = insert_unit(p, total, len(stored) - 1), target
    total = elementwise(p, total, "%y = math.sqrt %x0 : f32")
    body = "%y = arith.divf %x0, %x1 : f32"
    return tame(p, generic(p, f"{keys},{stored}->{keys}", [x, total], body), 65536.0)


def argmax(p, c, x, kept):
    keys = keys_of(x)
    dim = c.pick("dim", [len(keys) - 1, 0])
    best = filled(p, [d for d in dims_of(x) if d[1] != dim], -9.0)
    where = elementwise(p, best, "%y = arith.fptosi %x0 : f32 to i64", "i64")
    body = f"""%i = linalg.index {dim} : index %n = arith.index_cast %i : index to i64
        %more = arith.cmpf ogt, %x0, %x1 : f32 %y = arith.select %more, %x0, %x1 : f32
        %z = arith.select %more, %n, %x2 : i64"""
    kept += generic(p, f"{keys}->{keys.replace(keys[dim], '')}", [x], body, starts=[best, where])
    return x


def positions(p, c, x, kept):
    body = f"""%i = linalg.index 0 : index %j = linalg.index {len(x.shape) - 1} : index
        %k = arith.subi %i, %j : index %n = arith.index_cast %k : index to i32
        %f = arith.sitofp %n : i32 to f32 %y = arith.addf %f, %x0 : f32"""
    return tame(p, elementwise(p, x, body))


def mask(p, c, x, kept):
    keys, other = keys_of(x), whole(p, c, x.shape)
    both = f"{keys},{keys}"
    less = generic(p, f"{both}->{keys}", [x, other], "%y = arith.cmpf olt, %x0, %x1 : f32", "i1")
    body = "%y = arith.select %x0, %x1, %x2 : f32"
    if c.flag("is_stored"):
        kept.append(elementwise(p, less, "%y = arith.extui %x0 : i1 to i8", "i8"))
    return generic(p, f"{both},{keys}->{keys}", [less, other, x], body)


def divide(p, c, x, kept):
    """A division that is checked, and so is not on vectors."""
    keys, divisors = keys_of(x), c.rng.integers(1, 4, x.shape[-1])
    body = """%i = arith.fptosi %x0 : f32 to i32 %q = arith.divsi %i, %x1 : i32
        %y = arith.sitofp %q : i32 to f32"""
    divisors = p.input(divisors, "i32", x.shape[-1:])
    return generic(p, f"{keys},{keys[-1]}->{keys}", [x, divisors], body)


def rounded(p, c, x, kept):
    element = c.pick("element", ["f16", "bf16", "f64"])
    there, back = ("extf", "truncf") if element == "f64" else ("truncf", "extf")
    x = elementwise(p, x, f"%y = arith.{there} %x0 : f32 to {element}", element)
    for name, number in [("divf", 3.0), ("mulf", 1.25)]:
        body = f"%k = arith.constant {number} : {element} %y = arith.{name} %x0, %k : {element}"
        x = elementwise(p, x, body, element)
    return tame(p, elementwise(p, x, f"%y = arith.{back} %x0 : {element} to f32"), 65536.0)


def transpose(p, c, x, kept):
    return transposed(p, x)


def stride(p, c, x, kept):
    if isinstance(x.shape[-1], Dynamic) or any(s == 0 and type(s) is int for s in x.shape):
        return x
    rank, count = len(x.shape), (x.shape[-1] + 1) // 2
    sizes = [size_of(p, x, d) if isinstance(s, Dynamic) else s for d, s in enumerate(x.shape[:-1])]
    text = (
        f"tensor.extract_slice {x}{[0] * rank} [{listed(sizes)}, {count}] {[1] * (rank - 1) + [2]}"
    )
    return p.op(text, ((*x.shape[:-1], count), "f32"), types="{operands} to {results}")


def join(p, c, parts):
    dim = c.pick("dim", [len(parts[0].shape) - 1, 0, "stack"])
    if dim == "stack" and len(parts[0].shape) == 2:
        parts = [insert_unit(p, part, 0) for part in parts]
    dim = 1 if dim == "stack" else dim
    shape = list(parts[0].shape)
    shape[dim] = like(shape[dim], len(parts) * shape[dim])
    return p.op(f"tensor.concat dim({dim}) {listed(parts)}", (shape, "f32"))


def concat(p, c, x, kept):
    return join(p, c, [relu(p, c, x, kept), x, positions(p, c, x, kept)])


STEPS = {
    step.__name__: step
    for step in [
        *(combine, relu, dense, interact, normalize, argmax, positions),
        *(mask, divide, rounded, transpose, stride, concat),
    ]
}


def lookup(p, c, shape, mode):
    """A bag of two rows for each row of `shape`, or with the mode none one row."""
    table = whole(p, c, (Dynamic(9), shape[-1]))
    looked_up = shape[:-1] if mode == "none" else (shape[0], 2)
    indices = c.rng.integers(0, 9, looked_up)
    if indices.size and c.fault("index"):
        indices.flat[-1] = 9
    indices = p.input(indices, "i32", looked_up)
    return p.op(f"rowq.embedding_bag <{mode}> {table} indices({indices})", (shape, "f32"))


def batch(p, c, rows):
    """Bags that `--rowq-fuse` makes one batch of."""
    parts = []
    for columns in (16, 20, 16):
        format = f"#rowq.row_format<int8, columns = {columns}>"
        data = c.rng.integers(0, 4, (9, columns + 8)).astype("u1")
        data[:, columns:].view("f4")[:] = 1, -1
        packed = p.input(data.view("i1"), "i8")
        table = p.op(f"rowq.dequantize_rowwise {format} {packed}", ((Dynamic(9), columns), "f32"))
        indices = p.input(c.rng.integers(0, 9, 2 * rows), "i32")
        offsets = p.input([2 * row for row in range(rows)], "i32", [rows])
        text = f"rowq.embedding_bag <sum> {table} indices({indices}) offsets({offsets})"
        parts.append(p.op(text, ((rows, columns), "f32")))
    return p.op(f"tensor.concat dim(1) {listed(parts)}", ((rows, 52), "f32"))


SOURCES = ["matrix", "cube", "bag", "gather", "bags", "batch"]


def network(p, c):
    source, rows = c.pick("source", SOURCES), c.size("rows", ROWS, static_one_in=2)
    shape = [rows]
    if source in ("cube", "gather"):
        shape.append(c.size("tokens", [5, 1, 2, 9], static_one_in=2))
    if source in ("matrix", "cube"):
        x = whole(p, c, (*shape, width(c, "columns")))
    elif source == "batch":
        x = batch(p, c, rows)
    else:
        shape = (*shape, c.pick("columns", WIDTHS))
        x = lookup(p, c, shape, "none" if source == "gather" else "sum")
        if source == "bags":
            other = combine(p, c, lookup(p, c, shape, "max"), [])
            x = join(p, c, [x, whole(p, c, shape), other])
    tensors, kept = [x], []
    for step in range(c.pick("steps", [1, 2, 3, 4])):
        apply = STEPS[c.pick(f"step{step}", [*STEPS, "dense", "normalize", "combine"])]
        c.prefix = f"step{step}_"
        x = tensors[-1 - c.pick("back", [0, 0, 0, 0, 1]) % len(tensors)]
        tensors.append(apply(p, c, x, kept))
        c.prefix = ""
    values = tensors + kept
    extras = range(c.pick("extras", [0, 0, 1, 2]))
    chosen = [values[c.pick(f"extra{i}", range(len(values)))] for i in extras]
    p.returns(tensors[-1], *kept, *chosen)
