"""`rowq.torch.convert` on the modules of FBGEMM and TorchRec."""

import copy
import pickle

import pytest
from torch_support import (
    assert_close,
    assert_equal,
    convert,
    normal,
    run_compiled,
    torch,
)

import rowq

pytest.importorskip("torchrec")
import torchrec
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import PoolingMode
from torchrec.fx import symbolic_trace
from torchrec.inference.modules import (
    assign_weights_to_tbe,
    get_table_to_weights_from_tbe,
    quantize_inference_model,
)
from torchrec.quant.embedding_modules import quant_prep_enable_quant_state_dict_split_scale_bias
from torchrec_support import Model, assert_no_tbe_runs, make_features, make_lookups, make_tbe, shard

nn = torch.nn


@pytest.mark.parametrize(
    "options",
    [{}, {"pooling_mode": PoolingMode.MEAN, "row_alignment": 16, "output_dtype": SparseType.FP16}],
    ids=["sum", "mean"],
)
def test_tbe_is_read_in_place(options):
    tbe = make_tbe(feature_table_map=[0, 1, 1, 2, 3, 4], **options)
    ours = convert(tbe)
    assert ours.rows is tbe.weights_host
    indices, offsets = make_lookups(6)
    indices[3] = -1
    weights = None if options else normal(len(indices))
    tolerance = {"rtol": 1e-3 if options else 1e-5, "atol": 1e-4}
    torch.testing.assert_close(
        ours(indices, offsets, weights), tbe(indices, offsets, weights), **tolerance
    )
    for mode in range(3):
        assert_equal(*(m.split_embedding_weights_with_scale_bias(mode) for m in (ours, tbe)))
    indices[0] = 30
    with pytest.raises(IndexError, match="30"):
        ours(indices, offsets, weights)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"output_dtype": SparseType.INT8}, "its output is INT8"),
        ({"reverse_qparam": True}, "do not start with an f16 scale"),
    ],
)
def test_tbes_that_stay(options, reason):
    tbe = make_tbe(**options)
    with pytest.warns(rowq.torch.ConversionWarning, match=reason):
        assert rowq.torch.convert(tbe) is tbe


def update_rows(ours, tbe):
    rows = [part[0] for part in tbe.split_embedding_weights(False)]
    ours.embedding_inplace_update(list(range(5)), [list(range(30))] * 5, rows)


def update_rows_internally(ours, tbe):
    data = torch.cat([part[0].flatten() for part in tbe.split_embedding_weights(False)])
    ours.embedding_inplace_update_internal(sorted([*range(5)] * 30), [*range(30)] * 5, data)


@pytest.mark.parametrize(
    "refresh",
    [
        lambda ours, tbe: assign_weights_to_tbe(ours, get_table_to_weights_from_tbe(tbe)),
        lambda ours, tbe: assign_weights_to_tbe(ours, get_table_to_weights_from_tbe(convert(tbe))),
        lambda ours, tbe: ours.assign_embedding_weights(tbe.split_embedding_weights()),
        lambda ours, tbe: ours.load_state_dict(convert(tbe).state_dict()),
        lambda ours, tbe: ours.weights_host.copy_(tbe.weights_host),
        update_rows,
        update_rows_internally,
    ],
)
def test_a_tbe_is_refreshed(refresh):
    tbe, ours = make_tbe(row_alignment=16), convert(make_tbe(row_alignment=16))
    ours.rows.zero_()
    refresh(ours, tbe)
    assert_close(ours(*make_lookups(5)), tbe(*make_lookups(5)))


def test_changes_that_a_tbe_cannot_follow():
    ours = convert(make_tbe())
    with pytest.raises(NotImplementedError, match="prefetch"):
        ours.prefetch(*make_lookups(5))
    with pytest.raises(AttributeError, match="weights_host"):
        ours.weights_host = ours.rows.clone()
    with pytest.raises(IndexError, match="no row 30 in table 0"):
        ours.embedding_inplace_update_internal([0], [30], ours.rows[:20])


@pytest.mark.parametrize(
    "options", [{}, {"is_weighted": True, "pooling": ["SUM"] * 3}], ids=["mixed", "weighted"]
)
def test_quantized_collection(options):
    source = quantize_inference_model(
        Model(**options), per_table_weight_dtype={"t1": torch.quint4x2}
    )
    model = convert(copy.copy(source.sparse))
    assert model.groups[0].rows is source.sparse._emb_modules[0].weights_host
    features = make_features("dxbac")
    expected = source.sparse(features)
    for module in (model, pickle.loads(pickle.dumps(model))):
        assert module(features).keys() == expected.keys()
        assert_close(module(features).values(), expected.values())
    assert_no_tbe_runs(model, features)
    with pytest.raises(ValueError, match="the feature 'd' is not among"):
        model(make_features("abc"))


@pytest.mark.parametrize("format", ["float32", {"*.t1": "float32"}], ids=["whole", "one table"])
def test_float_collection(format):
    model = Model()
    expected = model(make_features())
    convert(model, format)
    assert any(type(module).__module__.startswith("rowq") for module in model.modules())
    assert_close(model(make_features()), expected)


@pytest.mark.parametrize("batches", [None, [[1], [3], [2], [2]]], ids=["even", "uneven"])
def test_inverse_indices_repeat_bags(batches):
    indices, offsets = make_lookups(4, 2)
    inverse = list("abcd"), torch.tensor([[0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 0]])
    features = torchrec.KeyedJaggedTensor(
        list("dcba"),
        indices,
        lengths=offsets.diff(),
        stride_per_key_per_rank=batches,
        inverse_indices=inverse,
    )
    model = Model()
    expected = model(features)
    assert_close(convert(model, "float32")(features), expected)


@pytest.mark.parametrize("prepare", [copy.copy, quantize_inference_model])
def test_torchrec_traces_a_converted_collection(prepare):
    model, features = convert(prepare(Model())), make_features("dxbac")
    assert_equal(symbolic_trace(model.sparse)(features).values(), model.sparse(features).values())


def quantize_apart(model):
    quant_prep_enable_quant_state_dict_split_scale_bias(model.sparse)
    return quantize_inference_model(model, per_table_weight_dtype={"t1": torch.quint4x2})


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("prepare", [copy.copy, quantize_inference_model, quantize_apart])
def test_a_collection_loads_torchrecs_state_dict(prepare, strict):
    model, snapshot = convert(prepare(Model()), "float32"), prepare(Model())
    assert model.load_state_dict(snapshot.state_dict(), strict) == ([], [])
    assert_close(model(make_features()), snapshot(make_features()))
    ours, theirs = (m.sparse.embedding_bags["t2"].weight for m in (model, snapshot))
    assert ours.equal(theirs)
    with pytest.raises(RuntimeError, match=r"t2\.weight: expected"):
        model.load_state_dict({"sparse.embedding_bags.t2.weight": theirs[:1]}, strict)


def test_torchrec_assigns_weights_to_a_collection():
    model, snapshot = convert(quantize_inference_model(Model())), quantize_inference_model(Model())
    assign_weights_to_tbe(model, get_table_to_weights_from_tbe(snapshot))
    assert_close(model(make_features()), snapshot(make_features()))


def test_a_converted_collection_compiles():
    model = convert(Model(pooling=["SUM"] * 3))

    def pool(indices, offsets):
        return model.sparse(
            torchrec.KeyedJaggedTensor(list("abcd"), indices, offsets=offsets)
        ).values()

    assert_equal(run_compiled(pool, *make_lookups(4))[0], pool(*make_lookups(4)))


def get_tables(model):
    return {name: value for name, value in model.state_dict().items() if ".embedding_bags." in name}


@pytest.mark.parametrize("sharding", ["table_wise", "row_wise", "column_wise"])
def test_a_model_sharded_by_the_inference_planner(sharding):
    source, features = Model(pooling=["SUM"] * 3), make_features("dxbac")
    quant_prep_enable_quant_state_dict_split_scale_bias(source.sparse)
    apart = quantize_inference_model(copy.deepcopy(source))
    expected, model = apart(features), shard(source, sharding)
    state = get_tables(model)
    assert_close(model(features), expected)

    weights = copy.deepcopy(get_table_to_weights_from_tbe(model))
    convert(model)
    assert_close(model(features), expected)
    assert_no_tbe_runs(model, features)
    assert get_tables(model).keys() == state.keys()
    zeros = {name: torch.zeros_like(value) for name, value in get_tables(apart).items()}
    model.load_state_dict(zeros, False)
    assert not model(features)["a"].any()
    if sharding == "table_wise":
        assign_weights_to_tbe(model, weights)
        assert_close(model(features), expected)
