"""TBEs that do not pool, remap their indices or hold FP8, against FBGEMM on the same bytes."""

import pickle

import pytest
from torch_support import assert_close, assert_equal, convert, normal, run_compiled, torch
from torchrec_support import SparseType, make_lookups, make_tbe

pytest.importorskip("fbgemm_gpu")
from fbgemm_gpu.split_table_batched_embeddings_ops_common import PoolingMode

import rowq.torch

TWO = [SparseType.INT8, SparseType.INT4]
UNPOOLED = {"pooling_mode": PoolingMode.NONE}


def make_map(size=40, seed=0):
    """A quarter of the indices are pruned."""
    rows = torch.randperm(size, generator=torch.Generator().manual_seed(seed))
    return torch.where(rows < 30, rows, -1).int()


def make_pruned(maps=None, **options):
    return make_tbe(TWO, index_remapping=maps or [make_map(), make_map(50, 1)], **options)


def assert_same(ours, tbe, features=2):
    indices, offsets = make_lookups(features)
    if ours.row_map is None:
        # FBGEMM would read this from before the start of a map.
        indices[3] = -1
    assert_close(ours(indices, offsets), tbe(indices, offsets))


def test_unpooled():
    tbe = make_tbe(TWO, feature_table_map=[0, 1, 1], **UNPOOLED)
    ours = convert(tbe)
    assert_same(ours, tbe, 3)
    indices, offsets = make_lookups(3)
    assert_close(ours(indices, offsets, normal(len(indices))), tbe(indices, offsets))
    assert_close(run_compiled(ours, indices, offsets)[0], tbe(indices, offsets))
    assert ours(indices[:0], offsets[:1]).shape == (0, 16)


def test_unpooled_input_is_checked():
    ours, (indices, offsets) = convert(make_tbe(TWO, **UNPOOLED)), make_lookups(2)
    with pytest.raises(IndexError, match=f"rise from 0 to the {len(indices) - 1} indices"):
        ours(indices[:-1], offsets)
    with pytest.raises(ValueError, match="got 6 offsets"):
        ours(indices, offsets[:-1])
    indices[-1] = 30
    with pytest.raises(IndexError, match=f"index 30 at position {len(indices) - 1}"):
        ours(indices, offsets)
    with pytest.raises(ValueError, match=r"one width, got \[4, 8\]"):
        rowq.torch.TableBatchedEmbeddingBag([("int8", 3, 4), ("int8", 3, 8)], mode="none")


@pytest.mark.parametrize(("bits", "bias"), [(None, None), (4, 5), (5, 7)])
def test_fp8_decodes_every_byte_as_fbgemm_does(bits, bias):
    tbe = make_tbe([SparseType.FP8], fp8_exponent_bits=bits, fp8_exponent_bias=bias)
    lookup = torch.arange(30).int(), torch.arange(31).int()
    ours = convert(tbe)
    assert_equal(ours(*lookup), tbe(*lookup))
    assert_equal(ours.split_embedding_weights(), tbe.split_embedding_weights())
    # FBGEMM's own sums are wrong for FP8 bags with a pruned row.
    with_pruned = torch.tensor([-1, 5, -1]).int(), torch.tensor([0, 3]).int()
    assert_equal(ours(*with_pruned), tbe(*lookup)[5:6])
    if bits is None:
        assert_equal(ours.tables[0].dequantize(), tbe(*lookup))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_array_for_index_remapping": False},
        {"maps": [None, make_map()]},
        {"pooling_mode": PoolingMode.MEAN},
        UNPOOLED,
    ],
    ids=["array", "hash", "one table", "mean", "unpooled"],
)
def test_remapping(options):
    tbe = make_pruned(**options)
    assert_same(convert(tbe), tbe)
    # Bags of one row have a loop of their own.
    one_hot = torch.arange(60).int() % 30, torch.arange(61).int()
    assert_close(convert(tbe)(*one_hot), tbe(*one_hot))


def test_features_that_share_a_table_share_its_map():
    maps = [make_map(), make_map(seed=1)]
    # FBGEMM itself needs a map for each feature.
    tbe = make_tbe(TWO, feature_table_map=[0, 0, 1])
    ours = convert(make_pruned(maps, feature_table_map=[0, 0, 1]))
    tbe.set_index_remappings([maps[0], *maps])
    assert_same(ours, tbe, 3)


def test_bad_maps_and_indices_are_named():
    ours, offsets = convert(make_pruned()), torch.tensor([0, 1, 1]).int()
    assert not ours(torch.tensor([-1]).int(), offsets).any()
    with pytest.raises(IndexError, match="index 40 at position 0 is out of range for 40"):
        ours(torch.tensor([40]).int(), offsets)
    ours.set_index_remappings([torch.tensor([30]).int(), None])
    with pytest.raises(IndexError, match="takes index 0 to row 30"):
        ours(torch.tensor([0]).int(), offsets)
    with pytest.raises(ValueError, match="got 3 row maps for 2 features"):
        ours.set_index_remappings([None] * 3)
    with pytest.raises(ValueError, match=r"feature 1 must be .* got torch.float32\[2\]"):
        ours.set_index_remappings([None, torch.zeros(2)])


@pytest.mark.parametrize("strict", [False, True])
def test_maps_come_and_go_with_state_dicts(strict):
    ours, plain, pruned = convert(make_tbe(TWO)), make_tbe(TWO), make_pruned()
    for snapshot in (pruned, plain):
        for state in (snapshot.state_dict(), convert(snapshot).state_dict()):
            ours.set_index_remappings([make_map(33, 2), None])
            assert ours.load_state_dict(state, strict) == ([], [])
            assert_same(pickle.loads(pickle.dumps(ours)), snapshot)
    with pytest.raises(RuntimeError, match="lacks the hash table"):
        ours.load_state_dict(make_pruned(use_array_for_index_remapping=False).state_dict(), strict)
    with pytest.raises(RuntimeError, match=r"expected the weights_tys \[2, 3\], got \[3, 2\]"):
        ours.load_state_dict(make_tbe(TWO[::-1]).state_dict(), strict)


def test_an_internal_update_passes_through_the_map():
    row_map = make_map()
    kept, pruned = int(row_map.argmax()), int(row_map.argmin())
    ours, tbe = convert(make_pruned()), make_pruned()
    values = tbe.split_embedding_weights(False)[0][0][:2].flatten().clone()
    # FBGEMM's build for CPUs lacks the op that would map this index.
    tbe.embedding_inplace_update([0], [[int(row_map[kept])]], [values[None, :20]])
    ours.embedding_inplace_update_internal([0, 0], [kept, pruned], values)
    assert not ours.rows.equal(make_pruned().weights_host)
    assert_equal(ours.rows, tbe.weights_host)
    with pytest.raises(IndexError, match="no row 40 in table 0"):
        ours.embedding_inplace_update_internal([0], [40], values[:20])


@pytest.mark.parametrize(
    ("rows", "width", "message"),
    [([30], 12, "no row 30 in table 1"), ([-1], 12, "no row -1"), ([0], 8, r"shape \[1, 12\]")],
)
def test_a_bad_update_changes_nothing(rows, width, message):
    ours = convert(make_tbe(TWO))
    values = [torch.zeros(1, size, dtype=torch.uint8) for size in (20, width)]
    with pytest.raises((IndexError, ValueError), match=message):
        ours.embedding_inplace_update([0, 1], [[0], rows], values)
    assert_equal(ours.rows, make_tbe(TWO).weights_host)


def test_an_fp8_bias_that_rowq_lacks_leaves_the_tbe():
    tbe = make_tbe([SparseType.FP8], fp8_exponent_bits=4, fp8_exponent_bias=0)
    with pytest.warns(rowq.torch.ConversionWarning, match="bias from 1 to 126, found 4 and 0"):
        assert rowq.torch.convert(tbe) is tbe


@pytest.mark.parametrize("prepare", [lambda tbe: tbe, torch.jit.script], ids=["eager", "scripted"])
def test_an_update_takes_repeated_rows_and_views_of_the_table(prepare):
    ours = prepare(convert(make_tbe(TWO)))
    first, second = (rows for rows, _ in ours.split_embedding_weights(False))
    old = second.clone()
    many = torch.arange(4001).to(torch.uint8)[:, None].repeat(1, 20)
    ours.embedding_inplace_update([0, 1], [[5] * 4001, [1, 2]], [many, second[:2]])
    assert_equal(first[5], many[-1])
    assert_equal(second[:3], old[[0, 0, 1]])


def test_tables_trade_places():
    ours, tbe = convert(make_tbe(TWO[:1] * 2)), make_tbe(TWO[:1] * 2)
    ours.assign_embedding_weights(ours.split_embedding_weights()[::-1])
    assert_equal(ours.split_embedding_weights(), tbe.split_embedding_weights()[::-1])


def test_bad_weights_change_nothing():
    ours = convert(make_tbe(TWO))
    first, (rows, params) = [
        tuple(map(torch.zeros_like, t)) for t in ours.split_embedding_weights()
    ]
    for second, message in [
        ((rows.float(), params), "table 1 takes uint8 .* got torch.float32"),
        ((rows[:1], params), r"table 1 takes uint8 of the shape \[30, 8\]"),
        ((rows, params.view(torch.float16)), "the scale and bias of table 1 takes uint8"),
        ((rows, None), "table 1 needs its scales"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.assign_embedding_weights([first, second])
    for values in (torch.zeros(20), torch.zeros(19, dtype=torch.uint8)):
        with pytest.raises(ValueError, match=r"takes uint8 of the shape \[20\]"):
            ours.embedding_inplace_update_internal([0], [0], values)
    values = torch.zeros(1, 20, dtype=torch.uint8)
    with pytest.raises(IndexError, match=r"no row 1\.5"):
        ours.embedding_inplace_update([0, 0], [[0], [1.5]], [values, values])
    assert_equal(ours.rows, make_tbe(TWO).weights_host)


def test_a_script_has_all_of_the_new_maps_or_all_of_the_old():
    ours, lookup = convert(make_pruned()), make_lookups(2)
    scripted, maps = torch.jit.script(ours), [make_map(50, 2), make_map(40, 3)]
    ours.set_index_remappings([row_map.long() for row_map in maps])
    assert_close(scripted(*lookup), make_pruned(maps)(*lookup))
    ours.set_index_remappings([make_map(31), make_map(33)])
    assert_close(scripted(*lookup), make_pruned(maps)(*lookup))
    assert_same(ours, make_pruned([make_map(31), make_map(33)]))


@pytest.mark.parametrize("starts", [[0, 40, 91], [0, 95, 90], [1, 40, 90], [0.0, 40, 90], [0, 90]])
def test_a_state_dict_with_bad_maps_changes_nothing(starts):
    ours, state = convert(make_tbe(TWO)), convert(make_pruned()).state_dict()
    state |= {"row_map_starts": torch.tensor(starts), "rows": torch.zeros_like(ours.rows)}
    with pytest.raises(RuntimeError, match="row_map: "):
        ours.load_state_dict(state)
    assert_same(ours, make_tbe(TWO))
