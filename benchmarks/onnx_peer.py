"""Runs one of ONNX Runtime's own ops."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx


def make_runner(
    op: str,
    names: Sequence[str],
    inputs: Mapping[str, np.dtype[Any]],
    constants: Mapping[str, Any],
    threads: int,
    **attributes: int,
) -> Callable[[dict[str, Any]], Any]:
    """`names` are the op's operands in order. The runtime may repack `constants`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(op, names, ["y"], domain="com.microsoft", **attributes)],  # type: ignore[arg-type]
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
            for name, dtype in inputs.items()
        ],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda arrays: session.run(None, arrays)[0]
