"""No tracer, mode or transform of PyTorch takes a call's result for a constant."""

import inspect
import pickle

import pytest
from support import run_python
from torch_support import W, torch

import rowq

# isort: split
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

IDS, OTHER_IDS = torch.tensor([[0, 3]]), torch.tensor([[1, 2]])
STARTS = torch.tensor([0, 2])
ROWS = rowq.quantize_rows(W, "int8")
HOST_ROWS = ROWS.map_arrays(torch.Tensor.numpy)
CODES = torch.tensor([[1, -2], [3, 4]], dtype=torch.int8)
BATCH = rowq.TableBatch([ROWS], mode="sum")
HOST_BATCH = rowq.TableBatch([HOST_ROWS], mode="sum")
DOUBLE = rowq.compile("""
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = arith.addf %x, %x : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}""")


def packed(data):
    return rowq.PackedRows(data, "int8", columns=4)


def row_codes(codes):
    return rowq.RowCodes(codes, W[0, 1:3], W[1, :2], format="int8")


def into(out):
    rowq.embedding(HOST_ROWS, [0, 1, 2, 3], out=out)
    return out


#: A function of one tensor, and that tensor.
CALLS = {
    "bag": (lambda ids: rowq.embedding_bag(ROWS, ids, mode="sum"), IDS),
    "only indices": (lambda ids: rowq.embedding(HOST_ROWS, indices=ids), IDS),
    "only table": (lambda table: rowq.embedding(table, [1]), W),
    "only packed table": (lambda data: rowq.embedding(packed(data), [1]), ROWS.data),
    "only out": (into, W.clone()),
    "linear": (lambda x: rowq.linear(x, HOST_ROWS), W),
    "only bias": (lambda bias: rowq.linear([1, 2, 3, 4], HOST_ROWS, bias), W[0]),
    "topk": (lambda x: rowq.topk(x, ROWS, 2)[0], W),
    "batch": (lambda ids: BATCH(ids, STARTS), IDS[0]),
    "host batch": (lambda ids: HOST_BATCH(ids, [0, 2]), IDS[0]),
    "module": (lambda x: DOUBLE(x), W),
    "function": (lambda x: DOUBLE.f(x), W),
    "quantize": (lambda x: rowq.quantize(x, 2.0, dtype="int8").codes, W),
    "choose": (lambda x: rowq.choose_qparams(x, dtype="int8")[0], W),
    "dynamic": (lambda x: rowq.dynamic_quantize(x, dtype="int8").codes, W),
    "dequantize": (lambda codes: rowq.Quantized(codes, 2.0).dequantize(), CODES),
    "mul": (lambda codes: rowq.mul(rowq.Quantized(codes, 2.0), -1).codes, CODES),
    "quantize_rows": (lambda x: rowq.quantize_rows(x, "int8").data, W),
    "rows": (lambda data: packed(data).dequantize(), ROWS.data),
    "unpack": (lambda data: packed(data).unpack().codes, ROWS.data),
    "convert": (lambda data: packed(data).convert("tbe_int8").data, ROWS.data),
    "row codes": (lambda codes: row_codes(codes).dequantize(), CODES.view(torch.uint8)),
    "pack": (lambda codes: rowq.pack_rows(row_codes(codes)).data, CODES.view(torch.uint8)),
}


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def under(mode):
    def run(function, x):
        with mode():
            return function(x)

    return run


TRACERS = {
    "jit": lambda f, x: torch.jit.trace(f, (x,)),
    "make_fx": lambda f, x: make_fx(f)(x),
    "pre-dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "symbolic": lambda f, x: make_fx(f, tracing_mode="symbolic", _allow_non_fake_inputs=True)(x),
    "export": lambda f, x: torch.export.export(Wrapper(f), (x,)),
    "fx": lambda f, x: torch.fx.symbolic_trace(Wrapper(f)),
    "fake": under(lambda: FakeTensorMode(allow_non_fake_inputs=True)),
    "dispatch mode": under(lambda: FlopCounterMode(display=False)),
    "vmap": lambda f, x: torch.vmap(f)(x[None]),
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", TRACERS)
def test_warm_calls_refuse_tracers(tracer):
    for name, (function, x) in CALLS.items():
        expected = function(x).clone()
        with pytest.raises((RuntimeError, TypeError), match=r"rowq\.torch|plain memory|Proxy"):
            TRACERS[tracer](function, x)
            pytest.fail(f"{name} was traced")
        assert torch.equal(function(x), expected), name


def test_first_calls_refuse_and_leave_nothing_behind():
    run_python("""
        import pytest, rowq, torch
        from torch._subclasses import FakeTensorMode

        table, ids = torch.ones(9, 64), torch.ones(5000, dtype=torch.int64)
        with FakeTensorMode(allow_non_fake_inputs=True):
            for operands in ((table, ids), (table, torch.ones_like(ids))):
                with pytest.raises(RuntimeError, match="FakeTensorMode cannot record"):
                    rowq.embedding(*operands)
            with pytest.raises(TypeError, match="FakeTensor"):
                rowq.Quantized(torch.empty(1, dtype=torch.int8, device="cuda"), 1.0)
        assert all(not place.driver for place in rowq._places._places.values())

        # Constants under a transform are fine, and what is kept from there outlives it.
        slope = torch.func.grad(lambda x: (x * rowq.embedding(table, ids)).sum())(torch.ones(()))
        assert slope == 5000 * 64
        assert rowq.embedding(table, ids).numpy().sum() == 5000 * 64
    """)


def test_batch_made_or_moved_under_a_mode_works_after_it():
    rows = ROWS.map_arrays(torch.clone)
    with FakeTensorMode(allow_non_fake_inputs=True):
        batch = rowq.TableBatch([rows], mode="sum")
    rows.data.share_memory_()
    with FakeTensorMode(), pytest.raises(RuntimeError, match="cannot record"):
        batch([0, 3], [0, 2])
    assert torch.equal(batch([0, 3], [0, 2])[0], W[0] + W[3])


def test_tensors_in_a_list_are_not_frozen():
    with pytest.raises(RuntimeError, match="listed in indices"):
        make_fx(lambda ids: torch.tensor(rowq.embedding(HOST_ROWS, [[ids[0, 1]]])))(IDS)


def test_calls_without_tensors_are_constants():
    traced = make_fx(lambda x: x + float(rowq.embedding(HOST_ROWS, [0])[0, 1]))(W)
    assert torch.equal(traced(-W), 10 - W)


def test_dynamo_runs_calls_between_its_graphs():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    def pool(ids):
        return rowq.embedding_bag(ROWS, ids + 0, mode="max").relu() + BATCH(ids[0], [0, 2])

    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(pool, backend=backend, fullgraph=True)(IDS)
    torch._dynamo.reset()
    compiled = torch.compile(pool, backend=backend)
    for ids in (IDS, OTHER_IDS):
        assert torch.equal(compiled(ids), W[ids[0]].amax(0, True).relu() + W[ids[0]].sum(0))
    assert 1 <= len(graphs) <= 3


def test_torch_compile_runs_methods_between_graphs():
    table = rowq.concatenate([ROWS])

    def refresh(x):
        table.update([0], x + 0)
        return table.dequantize().relu()

    compiled = torch.compile(refresh, backend="eager")
    for row in (1, 2):
        assert torch.equal(compiled(W[row : row + 1]), W[[row, 1, 2, 3]].relu())


def test_function_modes_see_the_call():
    class Swap(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            if function is rowq.embedding:
                arguments = (ROWS, OTHER_IDS)
            return function(*arguments, **options or {})

    with Swap():
        found = rowq.embedding(ROWS, IDS)
    assert torch.equal(found, W[OTHER_IDS])


@pytest.mark.parametrize(
    "mode", [lambda: torch.device("meta"), torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_harmless_modes(mode):
    for name, (function, x) in CALLS.items():
        expected = function(x).clone()
        assert torch.equal(under(mode)(function, x), expected), name


def test_tangents_are_refused_rather_than_dropped():
    weights = torch.ones(1, 2)
    module = rowq.torch.EmbeddingBag.from_packed(ROWS, mode="sum")
    for function, x in [
        (lambda x: rowq.embedding(x, IDS), W),
        (lambda x: rowq.TableBatch([x], mode="sum")([0], [0, 1]), W),
        (lambda x: rowq.embedding_bag(ROWS, IDS, mode="sum", per_sample_weights=x), weights),
        (lambda x: rowq.Quantized(CODES, x).dequantize(), weights),
        (lambda x: module(IDS, None, x), weights),
        (lambda x: rowq.linear(x, ROWS), W),
        (lambda x: rowq.topk(x, ROWS, 2)[0], W),
        (DOUBLE, W),
    ]:
        expected = function(x)
        with forward_ad.dual_level():
            assert torch.equal(function(x), expected)
            with pytest.raises(ValueError, match="tangent"):
                function(forward_ad.make_dual(x, x))
        with pytest.raises(TypeError, match="plain memory"):
            torch.func.jvp(function, (x,), (x,))
        with pytest.raises(TypeError, match="plain memory"):
            torch.func.vjp(function, x)


def test_subclasses():
    class Tagged(torch.Tensor):
        pass

    class Watcher(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *arguments, **options):
            return super().__torch_function__(*arguments, **options)

    assert torch.equal(rowq.embedding(W.as_subclass(Tagged), IDS), W[IDS])
    with pytest.raises(TypeError, match="indices is a Watcher"):
        rowq.embedding(W, IDS.as_subclass(Watcher))
    module = rowq.torch.Embedding.from_packed(ROWS)
    assert torch.equal(module(IDS.as_subclass(Watcher)), W[IDS])


@torch.library.custom_op("rowq_test::pool", mutates_args=())
def custom_pool(ids: torch.Tensor) -> torch.Tensor:
    return rowq.embedding_bag(ROWS, ids, mode="sum")


custom_pool.register_fake(lambda ids: ids.new_empty((len(ids), 4), dtype=torch.float32))


@pytest.mark.parametrize("tracer", ["jit", "make_fx", "pre-dispatch", "export"])
def test_a_custom_op_around_a_call_is_recorded(tracer):
    traced = TRACERS[tracer](lambda ids: custom_pool(ids), IDS)
    traced = traced.module() if tracer == "export" else traced
    assert torch.equal(traced(OTHER_IDS)[0], W[1] + W[2])


def test_guarded_functions_still_pass_for_functions():
    assert "indices" in inspect.signature(rowq.embedding_bag).parameters
    assert [*inspect.signature(ROWS.dequantize).parameters] == ["dtype", "out"]
    assert rowq.mul.__doc__.startswith("Multiplies")
    assert pickle.loads(pickle.dumps(rowq.quantize_rows)) is rowq.quantize_rows
    assert torch.equal(pickle.loads(pickle.dumps(ROWS.dequantize))(), W)
