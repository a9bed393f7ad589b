"""Lookups through the torch.compile backend."""

import pytest
from support import kernels_made
from torch_support import (
    INT8,
    W,
    assert_close,
    assert_equal,
    assert_report,
    check,
    codes,
    compile,
    normal,
    qd,
    ragged,
    run_compiled,
    scales,
    torch,
)

import rowq

F = torch.nn.functional
FUSED = "fused: fused into rowq.scaled_embedding_bag"
CODES, SCALES, ZEROS = codes(30, 16), scales(30), codes(30, seed=1).long() // 8
GROUP_SCALES, GROUP_ZEROS = scales(30, 4), codes(30, 4, seed=1).int() // 8
INDICES, OFFSETS = ragged(30)
PADDING = int(INDICES[0])
WEIGHTS = normal(len(INDICES))
FP8 = normal(30, 16).to(torch.float8_e4m3fn)
PACKED = torch.ops.quantized.embedding_bag_byte_prepack(W)
byte_bag = torch.ops.quantized.embedding_bag_byte_rowwise_offsets


def per_tensor():
    return qd.dequantize_per_tensor(CODES, 0.03, 4, *INT8)


TABLES = {
    "tensor": per_tensor,
    "tensor parameters": lambda: qd.dequantize_per_tensor.tensor(
        CODES, SCALES[:1], ZEROS[0], *INT8
    ),
    "row": lambda: qd.dequantize_per_channel(CODES, SCALES.double(), ZEROS, 0, *INT8),
    "column": lambda: qd.dequantize_per_channel(CODES, SCALES[:16], None, 1, *INT8),
    "token": lambda: qd.dequantize_per_token(
        CODES, SCALES[:, None], ZEROS[:, None], *INT8, torch.float32
    ),
    "group": lambda: qd.dequantize_per_channel_group(
        CODES, GROUP_SCALES, GROUP_ZEROS, *INT8, 4, torch.float32
    ),
    "cast": lambda: CODES.float(),
    "cast times scale": lambda: CODES.to(torch.float) * 0.25,
    "scale times difference": lambda: SCALES.unsqueeze(1) * (CODES.float() - ZEROS[:, None]),
    "integer difference": lambda: (CODES.int() - 3).float() * SCALES[:16],
    "spelled groups": lambda: (CODES.view(30, 4, 4) * GROUP_SCALES[..., None]).view(30, 16),
    "fp8": lambda: FP8.float() * SCALES[:, None],
    "rounded": lambda: per_tensor().bfloat16().float(),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_table_fuses(table):
    def model(indices, offsets, weights):
        return F.embedding_bag(indices, table(), offsets, mode="sum", per_sample_weights=weights)

    check(model, INDICES, OFFSETS, WEIGHTS, expect=[FUSED])


def test_every_lookup_fuses_from_one_table():
    def model(indices, offsets):
        table = per_tensor()
        closed = F.pad(offsets, (0, 1), value=len(indices))
        return (
            F.embedding_bag(indices, table, offsets, mode="mean", padding_idx=-2),
            F.embedding_bag(
                indices.int(), table, closed.int(), mode="max", include_last_offset=True
            ),
            F.embedding_bag(indices[:12].view(3, 4), table, mode="sum"),
            F.embedding(indices[:12].view(2, 3, 2), table, padding_idx=PADDING),
            torch.ops.aten._embedding_bag(table, indices, offsets)[0],
            torch.ops.aten._embedding_bag_forward_only(table, indices, offsets, False, 1)[0],
        )

    check(model, INDICES, OFFSETS, expect=[FUSED] * 6)


def test_zero_point_and_saturation_survive_fusion():
    def model(table, other):
        first = qd.dequantize_per_tensor(table, 0.5, 4, *INT8)
        second = qd.dequantize_per_tensor(other, 0.5, 0, *INT8)
        pooled = F.embedding_bag(torch.tensor([[0, 0, 1]]), second, mode="sum")
        return (
            F.embedding_bag(torch.tensor([[0, 1]]), first, mode="sum"),
            qd.quantize_per_tensor(pooled, 1.0, 0, *INT8),
        )

    tables = torch.tensor([[[10, 20], [30, -40]], [[100, 1], [90, 3]]], dtype=torch.int8)
    found = check(model, *tables, expect=[FUSED, FUSED, "compiled: rowq.quantize"])
    assert [result.tolist() for result in found] == [[[16, -14]], [[127, 2]]]


def test_casts_and_a_narrowed_quantize_fuse():
    def model(indices, offsets):
        table = qd.dequantize_per_tensor(CODES, 0.25, 0, *INT8).half()
        pooled = F.embedding_bag(indices, table, offsets, mode="sum").float()
        return qd.quantize_per_tensor(pooled, 2.0, 7, 0, 100, torch.uint8)

    expect = [FUSED, "compiled: arith.extf", "compiled: rowq.quantize"]
    check(model, INDICES, OFFSETS, expect=expect, compare=assert_equal)


def test_a_table_that_is_also_needed_whole():
    def model(indices):
        table = per_tensor()
        return F.embedding(indices, table) + table.sum(0)

    check(model, INDICES, expect=["compiled: rowq.dequantize", FUSED])


def test_the_report_says_why_not():
    def model(indices, offsets):
        wide = qd.dequantize_per_tensor(CODES, 0.5, 0, *INT8, out_dtype=torch.float64)
        pooled = F.embedding_bag(indices, per_tensor(), offsets)
        return (
            qd.quantize_per_channel(pooled, torch.ones(16) * 64, ZEROS[:16], 1, *INT8),
            F.embedding(indices, per_tensor() + 1),
            F.embedding(indices, wide),
            torch.ops.aten._embedding_bag(per_tensor(), indices, offsets)[::2],
        )

    report = str(run_compiled(model, INDICES, OFFSETS)[1])
    for reason in (
        "result not fused: the result is not quantized per tensor",
        "its table is not made by a dequantize",
        "its table stays with PyTorch: the result is float64",
        "the graph uses its other results",
        "test_backend_bags.py:",
    ):
        assert reason in report


@pytest.mark.parametrize("word", ["byte", "4bit", "2bit"])
def test_packed_ops_and_their_concatenation(word):
    prepack, unpack, bag = (
        getattr(torch.ops.quantized, f"embedding_bag_{word}_{name}")
        for name in ("prepack", "unpack", "rowwise_offsets")
    )

    def model(first, floats, indices, offsets, weights):
        second = prepack(floats)
        bags = [bag(rows, indices, offsets, per_sample_weights=weights) for rows in (first, second)]
        return torch.cat(bags, dim=1), F.embedding(indices, unpack(first)), second

    batched = "fused: fused into rowq.batched_embedding_bag"
    expect = ["compiled: quantize_rowwise", batched, batched, "compiled: tensor.concat", FUSED]
    inputs = prepack(normal(30, 16)), normal(30, 8, seed=1), INDICES, OFFSETS, WEIGHTS
    found = check(model, *inputs, expect=expect)
    assert_equal(found[2], prepack(inputs[1]))


def test_dense_features_beside_bags():
    def model(dense, indices, offsets):
        bags = [byte_bag(PACKED, indices, offsets), byte_bag(PACKED, 3 - indices, offsets)]
        return torch.cat([dense.relu(), *bags], dim=-1)

    check(model, normal(9, 5), *ragged(4), expect=["fused", "fused", "compiled"])


def test_a_packed_bag_gives_the_mode_it_asks_for():
    def model(indices, offsets):
        return [byte_bag(PACKED, indices, offsets, mode=mode) for mode in (1, 2)]

    with pytest.warns(UserWarning, match="now gives the (mean|max) that it asks for"):
        (mean, most), _ = run_compiled(model, torch.arange(4), torch.tensor([0, 2]))
    assert mean.tolist() == [[0.5, 133, 11.5, 129.5], [-1.5, 1, 253.5, 53.5]]
    assert most.tolist() == [[1, 256, 20, 255], [2, 2, 257, 100]]


def test_pruned_rows():
    def model(indices, offsets, row_map):
        return byte_bag(PACKED, indices, offsets, False, 0, True, None, row_map)

    inputs = map(torch.IntTensor, ([1, 0, 4, 3], [0, 3], [2, -1, 0, -1, 1]))
    found = check(model, *inputs, expect=["compiled: rowq.scaled_embedding_bag"])
    assert found.tolist() == [[-4, 256, 253, 11], [0, 0, 0, 0]]


def test_bad_indices_and_offsets_raise():
    model = compile(lambda indices, offsets: byte_bag(PACKED, indices, offsets))
    with pytest.raises(IndexError, match="77"):
        model(torch.tensor([0, 77, 2]), torch.tensor([0, 1, 2]))
    with pytest.raises((IndexError, ValueError), match="offset"):
        model(torch.tensor([0, 1, 2]), torch.tensor([0, 2, 1]))


@pytest.mark.parametrize("dynamic", [None, True])
def test_batch_sizes_do_not_recompile(dynamic):
    def pool(table, scale, indices, offsets):
        return F.embedding_bag(indices, table.float() * scale[:, None], offsets).relu()

    model = compile(pool, dynamic=dynamic)
    with torch.no_grad(), rowq.torch.explain() as report:
        for step, bags in enumerate([9, 5, 40, 3, 200]):
            inputs = (CODES, SCALES, *ragged(30, bags, seed=bags))
            assert_close(model(*inputs), pool(*inputs))
            if step == 0:
                made = kernels_made()
    assert kernels_made() == made
    # Without `dynamic`, PyTorch traces once for the first size and once for all others.
    assert_report(report, [FUSED] * (1 if dynamic else 2))


def test_mutation_between_a_dequantize_and_its_bag():
    def model(table, indices):
        floats = qd.dequantize_per_tensor(table, 0.5, 0, *INT8)
        table.zero_()
        return F.embedding(indices, floats)

    table = CODES.clone()
    found, report = run_compiled(model, table, INDICES)
    assert_report(report, [FUSED])
    assert_equal(found, CODES[INDICES] * 0.5)
    assert not table.any()


@pytest.mark.parametrize("options", [None, {"inductor": True}], ids=["eager", "inductor"])
def test_the_rest_of_the_model_still_trains(options):
    linear = torch.nn.Linear(16, 3)

    def model(indices, offsets):
        return linear(F.embedding_bag(indices, per_tensor(), offsets))

    def gradient(model):
        return torch.autograd.grad(model(INDICES, OFFSETS).sum(), linear.weight)

    with rowq.torch.explain() as report:
        assert_close(gradient(compile(model, options=options)), gradient(model))
    assert_report(report, [FUSED])


def test_gradients_of_sample_weights_stay_with_pytorch():
    def model(weights):
        return F.embedding_bag(
            INDICES, per_tensor(), OFFSETS, mode="sum", per_sample_weights=weights
        )

    weights = WEIGHTS.clone().requires_grad_()
    found, expected = (
        torch.autograd.grad(m(weights).sum(), weights) for m in (compile(model), model)
    )
    assert_close(found, expected)


def test_inductor_takes_the_rest():
    def pool(indices, offsets):
        closed = torch.cat([offsets, offsets.new_full([1], indices.shape[0])])
        return F.embedding_bag(indices, per_tensor(), closed, include_last_offset=True).sin() + 1

    model = compile(pool, options={"inductor": True}, dynamic=True)
    with torch.no_grad(), rowq.torch.explain() as report:
        for bags in (9, 20):
            assert_close(model(*ragged(30, bags)), pool(*ragged(30, bags)))
        with torch.profiler.profile() as profile:
            model(INDICES, OFFSETS)
    assert_report(report, [FUSED])
    names = {event.name for event in profile.events()}
    assert "rowq::run" in names and "aten::sin" not in names


def test_an_unknown_option():
    with pytest.raises(Exception, match="has the one option 'inductor', got 'inductr'"):
        compile(per_tensor, options={"inductr": True})()
