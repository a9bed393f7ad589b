"""Sequences, variable batches, and TorchRec's way to serve: torch.fx and then TorchScript."""

import copy
import io
from pathlib import Path

import pytest
from torch_support import assert_close, assert_equal, convert, torch
from torchrec_support import (
    TBE,
    Model,
    Sequences,
    assert_no_tbe_runs,
    make_features,
    make_lookups,
    make_tbe,
    shard,
)

pytest.importorskip("torchrec")
import torchrec
from torchrec.distributed.quant_embedding_kernel import (
    IntNBitTableBatchedEmbeddingBagsCodegenWithLength,
)
from torchrec.fx import symbolic_trace
from torchrec.inference.modules import (
    assign_weights_to_tbe,
    get_table_to_weights_from_tbe,
    quantize_inference_model,
)

INVERSE = list("abcd"), torch.tensor([[0, 1, 1], [1, 0, 1], [2, 1, 0], [0, 0, 0]])


def quantize(model):
    return quantize_inference_model(model, per_table_weight_dtype={"t1": torch.quint4x2})


def make_variable(sizes=(1, 3, 2, 2), inverse=INVERSE):
    indices, offsets = make_lookups(4, 2)
    options = {"stride_per_key_per_rank": [[size] for size in sizes], "inverse_indices": inverse}
    # In TorchScript, TorchRec takes only int64 lengths for a variable batch.
    lengths = offsets.diff().long()
    return torchrec.KeyedJaggedTensor(list("dcba"), indices, lengths=lengths, **options)


def repeat_bags(features):
    """The plain batch that a variable one stands for."""
    parts = {}
    for name, picks in zip(*features.inverse_indices()):
        bags = features[name].to_dense()
        parts[name] = torchrec.JaggedTensor.from_dense([bags[pick] for pick in picks])
    return torchrec.KeyedJaggedTensor.from_jt_dict(parts)


def outline(sequences):
    return {
        name: (part.values(), part.lengths(), part.weights_or_none())
        for name, part in sequences.items()
    }


def script(model, *leaves):
    return torch.jit.script(symbolic_trace(model, leaf_modules=list(leaves)))


def test_a_quantized_collection_takes_variable_batches():
    source = quantize(Model())
    expected, model = source(repeat_bags(make_variable())), convert(source)
    assert_close(model(make_variable()), expected)
    assert_close(script(model)(make_variable()), expected)
    assert model(make_variable([2] * 4, None))["a"].shape == (2, 16)
    with pytest.raises(ValueError, match=r"batch sizes \[2, 1, 2, 3\] need inverse indices"):
        model(make_variable(inverse=None))


@pytest.mark.parametrize("need_indices", [False, True])
def test_quantized_sequences(need_indices):
    source, features = quantize(Sequences(need_indices)).sparse, make_features("dxbac")
    model = convert(source)
    assert model.groups[0].rows is source.tbes[0].weights_host
    assert list(model(features)) == list(source(features))
    assert_close(outline(model(features)), outline(source(features)))
    assert_no_tbe_runs(model, features)
    for name in ("embedding_configs", "embedding_dim", "embedding_names_by_table", "need_indices"):
        assert getattr(model, name)() == getattr(source, name)()

    # A sequence has no batch to agree on, so each feature is looked up as it is.
    variable = make_variable()
    for name, found in model(variable).items():
        alone = torchrec.KeyedJaggedTensor.from_jt_dict(dict.fromkeys("dxbac", variable[name]))
        assert_close(outline({name: found}), outline({name: source(alone)[name]}))


class Subclass(torchrec.quant.embedding_modules.EmbeddingCollection):
    pass


def quantize_subclass(model):
    model = quantize(model)
    model.sparse.__class__ = Subclass
    return model


@pytest.mark.parametrize("prepare", [copy.copy, quantize, quantize_subclass])
def test_sequences_are_refreshed(prepare):
    model, snapshot = convert(prepare(Sequences()), "float32"), prepare(Sequences())
    assert model.load_state_dict(snapshot.state_dict()) == ([], [])
    assert_close(model(make_features()), snapshot(make_features()))
    assert_no_tbe_runs(model, make_features())
    if prepare is not copy.copy:
        snapshot = prepare(Sequences())
        assign_weights_to_tbe(model, get_table_to_weights_from_tbe(snapshot))
        assert_close(model(make_features()), snapshot(make_features()))


@pytest.mark.parametrize(
    "make",
    [
        Model,
        lambda: quantize(Model(True, ["SUM"] * 3)),
        lambda: quantize(Sequences()),
        lambda: shard(Model(pooling=["SUM"] * 3), "table_wise"),
        lambda: shard(Model(pooling=["SUM"] * 3), "row_wise"),
        lambda: shard(Model(pooling=["SUM"] * 3), "column_wise"),
        lambda: shard(Sequences(), "table_wise"),
        lambda: shard(Sequences(), "row_wise"),
    ],
    ids=["float", "weighted", "sequences", "tw", "rw", "cw", "sequences tw", "sequences rw"],
)
def test_trace_and_script(make):
    model, features = make(), make_features("dxbac")
    expected = model(features)
    scripted = script(convert(model, "float32"))
    assert "rowq::batched_embedding_bag" in str(scripted.inlined_graph)
    assert "int_nbit" not in str(scripted.inlined_graph)
    assert_close(scripted(features), expected)


@pytest.mark.parametrize(
    "prepare", [quantize, lambda model: shard(model, "table_wise")], ids=["whole", "sharded"]
)
def test_tbes_that_the_tracer_keeps_whole_are_refreshed(prepare):
    model, snapshot = (prepare(Model(pooling=["SUM"] * 3)) for _ in range(2))
    features = make_features("dxbac")
    traced = symbolic_trace(convert(model), leaf_modules=[TBE.__name__])
    scripted = torch.jit.script(traced)
    assign_weights_to_tbe(traced, get_table_to_weights_from_tbe(snapshot))
    assert_close(scripted(features), snapshot(features))


@pytest.mark.parametrize(
    "make", [lambda: Model(pooling=["SUM"] * 3), Sequences], ids=["bags", "rows"]
)
def test_a_sharded_model_loads_whole_state_dicts(make):
    model, first, second = (shard(make(), "row_wise") for _ in range(3))
    features = make_features("dxbac")
    convert(model)
    for snapshot in (first, convert(second)):
        assert model.load_state_dict(snapshot.state_dict()) == ([], [])
        assert_close(model(features), snapshot(features))


def test_a_scripted_tbe_is_saved_and_updated():
    tbe, file = make_tbe(index_remapping=[torch.arange(30).flip(0).int()] * 5), io.BytesIO()
    torch.jit.save(torch.jit.script(convert(tbe)), file)
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    assert [spec[:3] for spec in loaded.embedding_specs] == [s[:3] for s in tbe.embedding_specs]
    first = tbe.split_embedding_weights(False)[0][0][:1].repeat(30, 1)
    for module in (loaded, tbe):
        module.embedding_inplace_update([0], [list(range(30))], [first])
    assert_equal(loaded.split_embedding_weights(), tbe.split_embedding_weights())
    assert_close(loaded(*make_lookups(5)), tbe(*make_lookups(5)))


def test_a_tbe_that_takes_lengths_is_scripted():
    tbe, (indices, offsets) = make_tbe(), make_lookups(5)
    expected = tbe(indices, offsets)
    tbe.__class__ = IntNBitTableBatchedEmbeddingBagsCodegenWithLength
    assert_close(torch.jit.script(convert(tbe))(indices, offsets.diff()), expected)


def test_a_collection_is_scripted_without_tracing():
    model = convert(Model()).sparse
    assert_equal(torch.jit.script(model)(make_features()).values(), model(make_features()).values())


def test_a_snapshot_that_does_not_fit_changes_no_table():
    def quantize_to(dtype):
        return quantize_inference_model(Model(), per_table_weight_dtype={"t0": dtype})

    features, floats = make_features(), Model().state_dict()
    floats["sparse.embedding_bags.t2.weight"][3] = torch.nan
    short = quantize_to(torch.int8).state_dict()
    short["sparse.embedding_bags.t2.weight"] = short["sparse.embedding_bags.t2.weight"][:5]
    for model, state, message in [
        (Model(), floats, "t2.weight: .*row 3"),
        (quantize_to(torch.int8), short, r"t2.weight: expected torch.uint8\[30"),
        # With their padding, these rows are as long as those of int8.
        (quantize_to(torch.int8), quantize_to(torch.float16).state_dict(), "the weights_tys"),
    ]:
        before = convert(model)(features)
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(state)
        assert_equal(model(features), before)


def test_what_version_0_1_has_pickled():
    stored = torch.load(Path(__file__).parent / "frozen/torchrec-0.1.pt", weights_only=False)
    features = make_features()
    for name in ("quantized", "float"):
        expected = stored["results"][name]
        assert_close(stored["modules"][name](features), expected)
        assert_close(stored["traces"][name](features), expected)

    model, snapshot = stored["modules"]["quantized"], quantize_inference_model(Model())
    assert list(get_table_to_weights_from_tbe(model)) == ["t0", "t2", "t1"]
    model.load_state_dict(snapshot.state_dict())
    assert_close(model(features), snapshot(features))

    tbe, ours = make_tbe(), stored["modules"]["tbe"]
    assert [spec[1:] for spec in ours.embedding_specs] == [s[1:] for s in tbe.embedding_specs]
    assert_close(torch.jit.script(ours)(*make_lookups(5)), tbe(*make_lookups(5)))
