"""`rowq.tune` and its command. No test depends on which tiling is faster."""

import functools
import json
import os

import numpy as np
import pytest
from support import ROOT, assert_same_bits, kernels_made, normal, ragged, run_python
from values import commands

import rowq
from rowq import __main__, _cache, _calls, _native, _tune
from rowq._recipe import Recipe

pytestmark = pytest.mark.skipif(
    os.environ.get("ROWQ_CPU_TARGET") == "interpreter", reason="the interpreter has no tilings"
)

# One bag is long, in case such bags are summed in parts.
INDICES, OFFSETS = ragged(203, bags=23, longest=70)
INDICES = np.concatenate([INDICES, *[INDICES] * 5])
WEIGHTS = normal(len(INDICES))


def rows(format, columns):
    return rowq.quantize_rows(normal(203, columns), format)


def bag(table, mode="sum", **options):
    return lambda: rowq.embedding_bag(table, INDICES, OFFSETS, mode=mode, **options)


def product(function, table, *arguments, **options):
    """Each count of queries takes another path through the one kernel."""
    queries = [normal(count, table.shape[1]) for count in (1, 3, 7, 40)]
    return lambda: [function(x, table, *arguments, **options) for x in queries]


def batch(*tables):
    pool, bounds = rowq.TableBatch(tables, mode="sum"), np.append(OFFSETS[:-1], len(INDICES))
    return lambda: pool(INDICES, bounds)


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("ROWQ_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path / "cache/tunings.txt"
    _calls.forget_cpu_calls()


WORK = {
    "sum": lambda: bag(rows("int8", 100)),
    "weighted": lambda: bag(rows("int4", 128), "mean", per_sample_weights=WEIGHTS),
    "groups": lambda: bag(rows("q4_0", 96)),
    "linear": lambda: product(rowq.linear, rows("int8", 64)),
    "quantize": lambda: lambda: rowq.quantize_rows(normal(203, 100), "int4"),
}
MORE_WORK = {
    "max": lambda: bag(rows("fp8", 200), "max", out_dtype="bfloat16"),
    "floats": lambda: bag(normal(203, 300).astype("f2"), padding_idx=3),
    "one scale": lambda: bag(rowq.quantize(normal(203, 72), 0.03, 2, dtype="int8"), out_scale=0.5),
    "narrow": lambda: bag(rows("int2", 24)),
    "wide": lambda: bag(rows("tbe_int8", 600)),
    "zero points": lambda: bag(Recipe("int4", group=32).pack(normal(203, 200))),
    "lookup": lambda: functools.partial(rowq.embedding, rows("int4", 100), INDICES),
    "batch": lambda: batch(rows("int8", 40), rows("int4", 256)),
    "integers": lambda: product(rowq.linear, rows("q4_0", 256), precision="int8"),
    "rounded": lambda: product(rowq.linear, rows("int8", 200), precision="int16"),
    "topk": lambda: product(rowq.topk, rows("int4", 200), 5, metric="cosine"),
    "quantize blocks": lambda: lambda: rowq.quantize_rows(normal(203, 96), "q4_0"),
    "dequantize": lambda: rows("int8", 100).dequantize,
}


@pytest.mark.parametrize("name", WORK | MORE_WORK)
def test_all_that_is_on_offer_gives_the_same_bits(name):
    """A tuning also serves calls that were not compared, so no offer may need the comparison."""
    is_thorough = os.environ.get("ROWQ_ALL_TUNINGS") == "1"
    if name in MORE_WORK and not is_thorough:
        pytest.skip("set ROWQ_ALL_TUNINGS=1 to run it")
    target = _cache.resolve("cpu")
    (job,) = _tune._list_jobs(_calls.record((WORK | MORE_WORK)[name]()), target)
    # The first and the last value of each parameter, all at once.
    ends = [{_tune._name(c): c for c in offers} for offers in (job.offers, job.offers[::-1])]
    trials = [tuple(end.values()) for end in ends] + [(c,) for c in job.offers if is_thorough]
    default = _tune._Variant(job, (), target)
    assert [c for c in trials if _tune._Variant(job, c, target).bits != default.bits] == []


@pytest.fixture
def rig(monkeypatch):
    """Offers three changes, and times a variant by those that it has."""
    gains = {}
    list_jobs, fake_clock = (
        _tune._list_jobs,
        lambda v, _: 1 / np.prod([gains[c] for c in v.changes]),
    )

    def list_some(*arguments):
        jobs = list_jobs(*arguments)
        if not gains:
            gains.update(zip((*jobs[0].offers[:2], jobs[0].offers[-1]), (1.2, 1.1, 1.01)))
        return [job._replace(offers=tuple(gains)) for job in jobs]

    monkeypatch.setattr(_tune, "_list_jobs", list_some)
    monkeypatch.setattr(_tune._Variant, "time", fake_clock)
    monkeypatch.setattr(_tune, "_RACE_SECONDS", 0)
    return gains


def spell(tuning):
    return [f"{name}={value}" for name, value in tuning.changes.items()]


def test_the_winner_is_stored_and_used(rig, store, monkeypatch):
    work, steps = bag(rows("int8", 16)), []
    before = work()
    (found,) = rowq.tune(work, progress=lambda *step: steps.append(step))
    assert spell(found) == [*rig][:1] and found.speedup == pytest.approx(1.2)
    assert steps == [("sum in int8, columns = 16", done, 3) for done in range(4)]

    # This process, and the next one from the cache.
    used, compile = [], _cache.compile
    monkeypatch.setattr(_cache, "compile", lambda *given: used.append(given) or compile(*given))
    assert_same_bits(work(), before)
    ((source, target, _, tunings),) = used
    assert tunings == store.read_text().split()[0] and tunings.endswith(spell(found)[0])
    assert compile(source, target, True, tunings) != compile(source, target, True, "")
    code = f"import rowq; rowq.compile({source!r}); print(rowq.cache_info()[:2])"
    assert run_python(code) == "(0, 1)\n"

    count = kernels_made()
    work()
    assert kernels_made() == count


def test_rowq_compile_uses_what_the_command_stores(rig, store, capsys, tmp_path):
    assert __main__.run(["tune", "--table", "int4:1000x128", "--json"]) == 0
    output = capsys.readouterr()
    (found,) = json.loads(output.out)
    assert found["changes"] and "0 of 3 tilings: sum in int4, columns = 128" in output.err

    def emit(*options):
        path = ROOT / "examples/embedding_bag.mlir"
        return commands.run("rowq-compile", path, "--emit=linalg", *options).decode()

    tuned, plain = emit(), emit("--tunings=none")
    assert tuned != plain
    assert (
        rowq.ir.Module(ROOT / "examples/embedding_bag.mlir").emit("linalg").strip() == tuned.strip()
    )
    # As an editor on Windows would save it, after a line that is damaged.
    shipped = tmp_path / "shipped.txt"
    shipped.write_bytes(b"\xef\xbb\xbf" + store.read_bytes().replace(b"\n", b"\r\n") + b"\xff:=\0")
    store.unlink()
    assert (emit(), emit(f"--tunings={shipped}")) == (plain, tuned)


def test_a_variant_with_other_bits_never_wins(rig, monkeypatch):
    compile = _cache.compile

    def spoil(source, target, fuse, tunings):
        is_fastest = rig and tunings.endswith(next(iter(rig)))
        return compile(
            source.replace(b"<sum>", b"<max>") if is_fastest else source, target, fuse, ""
        )

    monkeypatch.setattr(_cache, "compile", spoil)
    (found,) = rowq.tune(bag(rows("int8", 16)), store=False)
    assert spell(found) == [*rig][1:2] and _native.stored_tunings() == ""


def test_tuning_again_replaces_only_its_own_line(rig, store):
    work, other = bag(rows("int8", 16)), "0123456789abcdef:prefetch=8  # Kept.\n"
    store.parent.mkdir(exist_ok=True)
    store.write_text(other)
    (first,) = rowq.tune(work)
    (cut_short,) = rowq.tune(work, seconds=1e-9)
    assert (cut_short.changes, cut_short.tried) == (first.changes, 0)
    assert len(store.read_text().splitlines()) == 2
    rig.update(dict.fromkeys(rig, 0.9))
    assert rowq.tune(work)[0][1:3] == ({}, 1.0)
    assert store.read_text() == other


def test_a_checkpoint_by_the_real_clock(tmp_path, capsys, store):
    rowq.save({"a": rows("int8", 16), "b": rows("int8", 16)[:9]}, tmp_path / "t.safetensors")
    options = ["--work", "lookup", "--seconds", "0.3", "--dry-run"]
    assert __main__.run(["tune", str(tmp_path / "t.safetensors"), *options]) == 0
    (line,) = capsys.readouterr().out.splitlines()
    assert "x  lookup in int8, columns = 16: " in line and "time ran out" in line
    assert not store.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a checkpoint"),
        (["--table", "int8:64"], "FORMAT:ROWSxCOLUMNS"),
        (["--table", "int9:9x64"], "bad row format 'int9'"),
        (["--table", "q4_k:9x256"], "cannot write q4_k rows"),
        (["--table", "int8:9x16", "--seconds", "nan"], "positive number, got nan"),
        (["--table", "int8:9x16", "--bags", "99999999"], "indices, got 3199999968"),
        (["--table", "int8:1x16777216", "--work", "linear", "--queries", "99999999"], "not fit"),
        (["missing.safetensors"], "No such file"),
    ],
)
def test_bad_commands(arguments, message, capsys):
    assert __main__.run(["tune", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_work_that_overwrites_its_indices():
    table, indices = rows("int8", 16), np.zeros(4, np.int64)

    def work():
        rowq.embedding(table, indices)
        indices[:] = len(table)

    with pytest.raises(ValueError, match=f"cannot be repeated: index {len(table)} .* overwrite"):
        rowq.tune(work, store=False)


def test_bad_calls(monkeypatch):
    table = rows("int8", 16)
    with pytest.raises(TypeError, match="must be a function"):
        rowq.tune(table)
    with pytest.raises(ValueError, match="no call that can be tuned"):
        rowq.tune(lambda: None)
    with pytest.raises(IndexError, match="index 203"):
        rowq.tune(lambda: rowq.embedding(table, [203]))
    assert not _calls._recordings
    monkeypatch.setenv("ROWQ_CACHE", "0")
    with pytest.raises(ValueError, match="kernel cache, which is off"):
        rowq.tune(bag(table))
