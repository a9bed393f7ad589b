"""Generates embedding bags, each with the error that its description allows."""

import itertools
from dataclasses import dataclass

import numpy as np

from . import data, gen_layouts, gen_tables
from .data import COUNTS, FLOATS, INDICES, Format
from .gen_outputs import Output, after_rounding
from .layouts import Layout
from .program import DTYPES, Dynamic, clause, like, listed

MODES = ["sum", "mean", "max", "none"]
BOUNDS = ["error", "skip", "unchecked"]
LENGTHS = [1, 0, 2, 3, 3, 5, 9, 20, 70]


def pick_flavour(c, mode):
    exact = ["bits"] * 2 if mode in ("max", "none") else []
    return c.pick("flavour", ["halves", "normal", "normal", "nan", *exact], per_round=True)


def bad_index(c, limit, element):
    """2^32 would look like 0 to code that drops the high half."""
    info = np.iinfo(DTYPES[element])
    values = [limit, limit + 1, -2, info.max, info.min, *([2**32] if element == "i64" else [])]
    return values[c.rng.integers(len(values))]


def random_indices(c, shape, limit, element, bounds, name="index"):
    indices = np.asarray(c.rng.integers(0, max(limit, 1), shape))
    if bounds == "skip":
        return data.sprinkle(c.rng, indices, [bad_index(c, limit, element) for _ in range(4)])
    if bounds == "error" and indices.size and c.fault(name):
        indices.flat[c.rng.integers(indices.size)] = bad_index(c, limit, element)
    return indices


def random_offsets(c, bags, count, include_last, element):
    """The offsets, and the start and end of each bag."""
    edges = np.sort(c.rng.integers(0, count + 1, bags + 1))
    if not c.flag("loose_ends", 4, per_round=True):
        edges[0], edges[-1] = 0, count
    if count >= bags and c.flag("one_hot", 6, per_round=True):
        edges = np.arange(count - bags, count + 1)
    if not include_last:
        edges[-1] = count
    offsets = edges[: bags + include_last].copy()
    if bags and c.fault("offset"):
        position = c.rng.integers(len(offsets))
        # Less than the one before it, or else outside the indices.
        early = offsets[position - 1] - 1 if position else -1
        offsets[position] = early if c.rng.integers(2) else bad_index(c, count + 1, element)
    return offsets, list(itertools.pairwise(edges))


def random_weights(p, c, shape, element, flavour):
    if element is None:
        return None
    values = c.rng.integers(-4, 5, shape) / 2 if flavour == "halves" else c.rng.normal(size=shape)
    return p.input(values, element, shape)


def sum_error(magnitudes, rows, weights, spans, mode):
    """The bound that `rowq.embedding_bag` states, for each bag; a row of -1 is not read."""
    errors = np.zeros((len(spans), magnitudes.shape[1]))
    weights = np.ones(len(rows)) if weights is None else abs(weights.data.astype(float).ravel())
    for bag, (start, end) in enumerate(spans):
        used = start + np.flatnonzero((rows[start:end] >= 0) & (rows[start:end] < len(magnitudes)))
        errors[bag] = 2.0**-24 * (weights[used] @ (magnitudes[rows[used]] @ [len(used) + 5, 5, 0]))
        errors[bag] /= max(len(used), 1) if mode == "mean" else 1
    return errors


@dataclass
class Lookup:
    clauses: str
    shape: tuple
    error: np.ndarray | None


def pick_lookup(p, c, mode, magnitudes, flavour):
    limit, element = len(magnitudes), c.pick("indices", INDICES)
    bounds = c.pick("bounds", ["error", *BOUNDS])
    # Without rows every index is bad, and then it is open which one is reported.
    most = 0 if limit == 0 and bounds != "skip" else 10**9
    bags, offsets, include_last, spans = c.size("bags", COUNTS), None, False, []
    if mode == "none":
        rank = c.pick("rank", [1, 2, 3, 0] if limit else [1, 2, 3])
        shape = (like(bags, min(bags, most)), 3, 2)[:rank]
    elif c.flag("square", 5):
        length = c.size("length", LENGTHS)
        shape = (bags, like(length, min(length, most)))
        spans = [(bag * shape[1], (bag + 1) * shape[1]) for bag in range(bags)]
    else:
        length = c.size("length", LENGTHS)
        count = length * (bags if type(bags) is type(length) else 4)
        shape = (like(length, min(count, most)),)
        include_last, kind = c.flag("include_last_offset"), c.pick("offsets", INDICES)
        offsets, spans = random_offsets(c, bags, shape[0], include_last, kind)
        offsets = p.input(offsets, kind, (like(bags, len(offsets)),))

    row_map = c.pick("row_map", [None, None, None, *INDICES])
    if row_map:
        values = random_indices(c, limit + 3, limit, row_map, bounds, "mapped_row")
        row_map = p.input(data.sprinkle(c.rng, values, [-1], 0.25), row_map)
    indices = random_indices(c, shape, len(row_map.data) if row_map else limit, element, bounds)
    padding = c.pick("padding_idx", [None, None, None, 0, 1])
    weights = None
    if mode in ("sum", "mean"):
        weights = random_weights(p, c, shape, c.pick("weights", [None] * 3 + FLOATS), flavour)

    clauses = f"""
        indices({p.input(indices, element, shape)}) {clause("offsets({})", offsets)}
        {clause("weights({})", weights)} {clause("row_map({})", row_map)}
        {clause("include_last_offset", include_last)} {clause("padding_idx {}", padding)}
        bounds <{bounds}>"""
    if mode in ("max", "none"):
        return Lookup(clauses, shape if mode == "none" else (bags,), None)
    rows = np.where(indices == padding, -1, indices).ravel()
    rows = apply_map(row_map.data if row_map else None, rows)
    error = sum_error(magnitudes, rows, weights, spans, mode)
    return Lookup(clauses, (bags,), error * (flavour != "halves" or mode == "mean"))


def bag(p, c, pick_table=gen_tables.pick_table):
    mode = c.pick("mode", ["sum", *MODES])
    flavour = pick_flavour(c, mode)
    table = pick_table(p, c, flavour)
    lookup = pick_lookup(p, c, mode, table.magnitudes, flavour)
    shape = (*lookup.shape, table.magnitudes.shape[1])

    narrow = gen_tables.narrow_types(c, is_summed=lookup.error is not None)
    table_type = c.pick("round_table", ["f32"] * 4 + narrow)
    output = Output(p, c, narrow)
    if table.build and c.flag("unfused"):
        text = f"rowq.embedding_bag <{mode}> {table.build(table_type)} {lookup.clauses}"
        result = output.after(
            p.op(text, (shape, "f32" if c.flag("cast_result") else output.rounded))
        )
    else:
        text = f"rowq.scaled_embedding_bag <{mode}> {table.operands}"
        text += f" {clause('round_table {}', table_type != 'f32' and table_type)} {lookup.clauses}"
        clauses, element = output.fused()
        result = p.op(f"{text} {clauses}", (shape, element))
    p.returns(result, tolerance=None if lookup.error is None else output.tolerance(lookup.error))


def fields_bag(p, c):
    bag(p, c, gen_tables.fields_table)


def place_tables(p, c, tables, maps=()):
    """Lays the tensors of tables out in one buffer, and returns the clauses that describe it."""
    align = c.pick("extent_align", [1, 1, 4, 16, 128])
    parts, extents = [], []
    for table in tables:
        extents.append([])
        for tensor in table.tensors.values():
            size = sum(map(len, parts))
            parts.append(np.full(-size % align + align * c.rng.integers(2), 0xFF, np.uint8))
            extents[-1].append(size + len(parts[-1]))
            parts.append(tensor.ravel())
        extents[-1].insert(1, len(table.tensors["row"]))
    buffer = np.concatenate(parts)
    if c.fault("extent"):
        extent = extents[c.rng.integers(len(tables))]
        bad = c.rng.choice([-align, len(buffer) + align, 2**62, 2**63 - 1])
        extent[c.rng.integers(len(extent))] = bad
    # Columns that a table does not need may hold anything.
    width = max(map(len, extents))
    extents = [extent + [-1] * (width - len(extent)) for extent in extents]
    clauses = f"tables({p.input(buffer, 'i8')})"
    extents = p.input(extents, "i64", (len(tables), width))
    return f"{clauses} extents({listed([extents, *maps])}) extent_align {align}"


def random_maps(p, c, counts, bounds):
    """For tables of so many rows, each one's row map or None, and the operands that hold them."""
    element, maps = c.pick("row_map", INDICES), []
    for i, count in enumerate(counts):
        rows = None
        if not c.flag(f"f{i}_unmapped", 4, per_round=True):
            rows = random_indices(c, count + 3, count, element, bounds, "mapped_row")
            rows = data.sprinkle(c.rng, rows, [-1], 0.25)
        maps.append(rows)
    parts = [np.zeros(0, np.int64) if rows is None else rows for rows in maps]
    starts = np.cumsum([0, *map(len, parts)])
    if bounds == "skip" and c.fault("map_start"):
        starts[-1] += 1
    starts = p.input(starts, c.pick("row_map_starts", INDICES), (len(starts),))
    return maps, [p.input(np.concatenate(parts), element), starts]


def apply_map(row_map, indices):
    if row_map is None:
        return indices
    inside = (indices >= 0) & (indices < len(row_map))
    return np.where(inside, row_map[np.where(inside, indices, 0)], -1)


def pick_plain_format(c, prefix):
    return Format.pick(c, data.ROWWISE + data.FLOAT_ROWS, prefix)


def pick_any_format(c, prefix):
    is_plain = prefix != "t0_" and f"{prefix}preset" not in c.pins and c.flag(f"{prefix}plain", 4)
    return (pick_plain_format if is_plain else gen_layouts.pick_layout)(c, prefix)


def random_table(c, format, rows, flavour):
    """How it is stored, and its magnitudes."""
    if isinstance(format, Layout):
        stored = gen_layouts.Stored.random(c, format, rows, flavour)
        return stored, gen_tables.stored_magnitudes(stored)
    codes, params, sizes = gen_tables.random_rows(c, format, rows, flavour)
    return gen_layouts.Stored(format, {}, {"row": format.pack(codes, params, padding=0xFF)}), sizes


def batched_bag(p, c, pick_format=pick_plain_format, has_maps=False):
    mode = c.pick("mode", ["sum", *MODES[:3]])
    flavour = pick_flavour(c, mode)
    formats, tables, magnitudes = [], [], []
    for t in range(c.pick("tables", [1, 2, 2, 3, 4])):
        is_repeat = t > 1 and (t > 4 or c.flag(f"t{t}_repeats"))
        formats.append(formats[t % 2] if is_repeat else pick_format(c, f"t{t}_"))
        rows = c.pick(f"t{t}_rows", [2, 1, 5, 20], per_round=True)
        table, sizes = random_table(c, formats[t], rows, flavour)
        tables.append(table)
        magnitudes.append(sizes)
    features = list(range(len(tables)))
    features += features[::-1][: c.pick("shared", [0, 0, 1, 2])]

    form = c.pick("form", ["tbe", "tbe", "separate", *["concat"] * (not has_maps)])
    bounds, include_last = c.pick("bounds", ["error", *BOUNDS]), c.flag("include_last_offset")
    allow_pruned = form != "concat" and c.flag("allow_pruned", 3)
    element, kind = c.pick("indices", INDICES), c.pick("offsets", INDICES)
    weight = None if mode == "max" else c.pick("weights", [None] * 3 + FLOATS)
    bags, length = c.size("bags", COUNTS), c.pick("length", LENGTHS[:-1], per_round=True)

    counts = [len(magnitudes[t]) for t in features]
    maps, locators = random_maps(p, c, counts, bounds) if has_maps else ([None] * len(counts), [])
    limits = [count if rows is None else len(rows) for count, rows in zip(counts, maps)]

    # In TBE order all features share one list of indices.
    lookups, errors, numbers = [], [], range(len(features))
    for group in [numbers] if form == "tbe" else [[f] for f in numbers]:
        count = length * bags * len(group)
        offsets, spans = random_offsets(c, bags * len(group), count, include_last, kind)
        # A bad offset hands indices to another table. They must be good there too, or a second
        # fault would appear, and it is open which of two is reported.
        may_stray = bounds == "unchecked" or c.has_fault
        indices = np.zeros(count, np.int64)
        weights = random_weights(p, c, (Dynamic(count),), weight, flavour)
        for i, f in enumerate(group):
            own = spans[i * bags : (i + 1) * bags]
            part = indices[own[0][0] : own[-1][1]] if own else indices[:0]
            rows = min(limits[g] for g in (group if may_stray else [f]))
            part[:] = random_indices(c, part.shape, rows, element, bounds)
            part[:] = data.sprinkle(c.rng, part, [-1], 0.2 * allow_pruned)
            mapped = apply_map(maps[f], indices)
            errors.append(sum_error(magnitudes[features[f]], mapped, weights, own, mode))
        offsets = p.input(offsets, kind, (like(bags, len(offsets)),))
        lookups.append((p.input(indices, element), offsets, weights))

    def describe(lookups):
        indices, offsets, weights = (listed(column) for column in zip(*lookups, strict=True))
        return f"""
            indices({indices}) offsets({offsets}) {clause("weights({})", weight and weights)}
            {clause("include_last_offset", include_last)} {clause("allow_pruned", allow_pruned)}
            bounds <{bounds}>"""

    output = c.pick("output", ["f32", *FLOATS])
    shape = (bags, sum(formats[t].columns for t in features))
    needs_buffer = has_maps or any(len(table.tensors) > 1 for table in tables)
    if form != "concat" and (c.flag("one_buffer") or needs_buffer):
        placed = place_tables(p, c, tables, locators)
    else:
        inputs = [table.inputs(p, Dynamic()) for table in tables]
        placed = f"tables({listed(values['row'] for values in inputs)})"
    if form == "concat":
        parts = [
            p.op(
                f"""rowq.scaled_embedding_bag <{mode}>
                    {gen_layouts.as_operands(formats[t], inputs[t])}
                    {describe([lookup])}""",
                ((bags, formats[t].columns), output),
            )
            for t, lookup in zip(features, lookups, strict=True)
        ]
        text = f"tensor.concat dim(1) {listed(parts)}"
    else:
        attributes = listed(f"#rowq.row_format{format}" for format in formats)
        text = f"""rowq.batched_embedding_bag <{mode}> {placed} formats [{attributes}]
            features [{listed(features)}] {describe(lookups)}"""

    def tolerance(expected):
        error = np.hstack(errors) * (flavour != "halves" or mode == "mean")
        return after_rounding(error, expected, output)

    p.returns(p.op(text, (shape, output)), tolerance=None if mode == "max" else tolerance)


def fields_batch(p, c):
    batched_bag(p, c, pick_any_format)


def mapped_batch(p, c):
    batched_bag(p, c, has_maps=True)
