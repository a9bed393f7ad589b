"""Small TBEs, collections and inputs. Importing this skips a test file without TorchRec."""

import pytest
from torch_support import codes, normal, ragged, scales, torch

pytest.importorskip("torchrec")
import torchrec
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_inference import (
    IntNBitTableBatchedEmbeddingBagsCodegen as TBE,
)
from torchrec.distributed.global_settings import set_propogate_device
from torchrec.distributed.planner.types import ParameterConstraints
from torchrec.inference.modules import quantize_inference_model, shard_quant_model
from torchrec.quant.embedding_modules import quant_prep_enable_quant_state_dict_split_scale_bias

nn = torch.nn
KINDS = [SparseType.INT8, SparseType.INT4, SparseType.INT2, SparseType.FP16, SparseType.FP32]


def make_tbe(kinds=KINDS, **options):
    specs = [(f"t{i}", 30, 16, kind, EmbeddingLocation.HOST) for i, kind in enumerate(kinds)]
    tbe = TBE(specs, device="cpu", **{"output_dtype": SparseType.FP32, **options})
    tbe.initialize_weights()
    for seed, (rows, params) in enumerate(tbe.split_embedding_weights()):
        if params is not None:
            rows.copy_(codes(*rows.shape, dtype=torch.uint8, seed=seed))
            params.copy_(scales(30, 2, seed=seed).half().view(torch.uint8))
        elif kinds[seed] == SparseType.FP8:
            rows.copy_(torch.arange(480).view(30, 16) % 256)
        else:
            rows.copy_(normal(30, 16, seed=seed).to(kinds[seed].as_dtype()).view(torch.uint8))
    return tbe


def make_lookups(features, batch=3):
    indices, offsets = ragged(30, features * batch)
    return indices.int(), nn.functional.pad(offsets, (0, 1), value=len(indices)).int()


class Model(nn.Module):
    def __init__(self, is_weighted=False, pooling=("SUM", "MEAN", "SUM")):
        super().__init__()
        features = [["a"], ["b", "c"], ["d"]]
        tables = [
            torchrec.EmbeddingBagConfig(
                name=f"t{i}",
                num_embeddings=30,
                embedding_dim=16 * (i + 1),
                feature_names=features[i],
                pooling=torchrec.PoolingType[mode],
            )
            for i, mode in enumerate(pooling)
        ]
        self.sparse = torchrec.EmbeddingBagCollection(tables, is_weighted, torch.device("cpu"))

    def forward(self, features: torchrec.KeyedJaggedTensor):
        return self.sparse(features).to_dict()


def make_features(keys="abcd"):
    indices, offsets = make_lookups(len(keys))
    weights = normal(len(indices))
    return torchrec.KeyedJaggedTensor(list(keys), indices, weights, lengths=offsets.diff())


def assert_no_tbe_runs(model, features):
    with torch.profiler.profile() as profile:
        model(features)
    assert not [event.name for event in profile.events() if "int_nbit" in event.name]


class Sequences(nn.Module):
    def __init__(self, need_indices=False):
        super().__init__()
        tables = [
            torchrec.EmbeddingConfig(30, 32, f"t{i}", feature_names=list(names))
            for i, names in enumerate(["a", "bc", "d"])
        ]
        self.sparse = torchrec.EmbeddingCollection(tables, torch.device("cpu"), need_indices)

    def forward(self, features: torchrec.KeyedJaggedTensor):
        found = self.sparse(features)
        return {name: found[name].values() for name in "abcd"}


def shard(model, sharding):
    """A float model, quantized and sharded over two ranks with its weights."""
    quant_prep_enable_quant_state_dict_split_scale_bias(model.sparse)
    source = quantize_inference_model(model)
    state = {name: value for name, value in source.state_dict().items() if ".tbes." not in name}
    constraints = {
        f"t{i}": ParameterConstraints([sharding], ["quant"], min_partition=16) for i in range(3)
    }
    # Otherwise TorchRec puts every shard on a GPU.
    set_propogate_device(True)
    try:
        model, plan = shard_quant_model(
            source, 2, compute_device="cpu", sharding_device="cpu", constraints=constraints
        )
        # The first call settles the devices, and the order of the features.
        model(make_features("dxbac"))
    finally:
        set_propogate_device(False)
    assert {table.sharding_type for table in plan.plan["sparse"].values()} == {sharding}
    model.load_state_dict(state, strict=False)
    return model
