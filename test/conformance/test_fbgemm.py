"""Against fbgemm_gpu's rowwise ops and its inference TBE, on the CPU."""

import pytest
from support import assert_pooled, assert_same_bits, normal, ragged, values_of

import rowq

torch = pytest.importorskip("torch")
tbe = pytest.importorskip("fbgemm_gpu.split_table_batched_embeddings_ops_inference")
FBGEMM = torch.ops.fbgemm

X = torch.tensor(normal(300, 128)) * torch.logspace(-6, 3, 300)[:, None]


def test_8_bit_rows():
    rows, expected = rowq.quantize_rows(X, "int8"), FBGEMM.FloatToFused8BitRowwiseQuantized(X)
    assert_same_bits(rows.data, expected)
    assert_same_bits(rows.dequantize(), FBGEMM.Fused8BitRowwiseQuantizedToFloat(expected))
    assert_same_bits(rows.dequantize("float16"), FBGEMM.Fused8BitRowwiseQuantizedToHalf(expected))


@pytest.mark.parametrize("bits", [4, 2])
def test_n_bit_rows(bits):
    rows = rowq.quantize_rows(X, f"int{bits}")
    expected = FBGEMM.FloatToFusedNBitRowwiseQuantizedSBHalf(X, bits)
    assert_same_bits(rows.data, expected)
    assert_same_bits(
        rows.dequantize(), FBGEMM.FusedNBitRowwiseQuantizedSBHalfToFloat(expected, bits)
    )


@pytest.mark.parametrize("bits", [8, 4, 2])
def test_tbe_rows_are_n_bit_rows_with_the_parameters_first(bits):
    expected = FBGEMM.FloatToFusedNBitRowwiseQuantizedSBHalf(X, bits).roll(4, 1)
    assert_same_bits(rowq.quantize_rows(X, f"tbe_int{bits}").data, expected)


def test_conversion_gives_the_tbe_converter_s_rows():
    from fbgemm_gpu.tbe.utils.quantize import quantize_embs

    codes, params = quantize_embs(X, tbe.SparseType.INT8)
    found = rowq.quantize_rows(X, "int8").convert("tbe_int8")
    assert_same_bits(found.data, torch.cat([params, codes], 1))


@pytest.mark.parametrize(("mode", "align", "weighted"), [("sum", 1, True), ("mean", 16, False)])
def test_tbe_buffer_in_place(mode, align, weighted):
    tables = [("tbe_int8", 50, 20), ("tbe_int4", 70, 64), ("tbe_int2", 50, 16), ("float16", 51, 8)]
    features, types = [0, 1, 1, 2, 3], ["INT8", "INT4", "INT2", "FP16"]
    module = tbe.IntNBitTableBatchedEmbeddingBagsCodegen(
        [
            ("", rows, columns, tbe.SparseType[type], tbe.EmbeddingLocation.HOST)
            for (_, rows, columns), type in zip(tables, types)
        ],
        feature_table_map=features,
        pooling_mode=tbe.PoolingMode[mode.upper()],
        output_dtype=tbe.SparseType.FP32,
        row_alignment=align,
        device="cpu",
    )
    module.initialize_weights()
    values = []
    for (format, *shape), (data, _) in zip(tables, module.split_embedding_weights(False)):
        x = torch.tensor(normal(*shape))
        rows = None if format == "float16" else rowq.quantize_rows(x, format)
        source = rows.data if rows else x.half().view(torch.uint8)
        data[:, : source.shape[1]] = source
        values.append(values_of(rows) if rows else x.half().double().numpy())

    indices, offsets = map(torch.tensor, ragged(50, bags=5 * 8, dtype="i4"))
    offsets = torch.cat([offsets, torch.tensor([len(indices)]).int()])
    weights = torch.tensor(normal(len(indices))) if weighted else None
    batch = rowq.TableBatch.from_buffer(
        module.weights_host, tables, mode=mode, align=align, features=features, allow_pruned=True
    )
    for result in (batch(indices, offsets, weights), module(indices, offsets, weights)):
        for feature, part in enumerate(result.split(batch.widths, 1)):
            starts = offsets[8 * feature :][:9]
            table = values[features[feature]]
            assert_pooled(part, table, indices[: starts[8]], starts[:8], mode, weights)

    indices[::3] = -1
    torch.testing.assert_close(batch(indices, offsets, weights), module(indices, offsets, weights))
