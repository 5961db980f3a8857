"""Running an exported graph's convolutions in float16 or int8. The scan, the norms and the decoding stay float32."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .onnx_network import extra

_BETWEEN_CONVOLUTIONS = {"Sigmoid", "Mul", "Add", "Relu", "Concat", "Resize", "MaxPool", "Split", "Slice"}


def _trunk(graph: Any) -> list[Any]:
    """Give the convolutions, and the simple operators that lie between them."""
    needed: set[str] = set()  # the values that lead to a convolution
    for node in reversed(graph.node):
        if node.op_type == "Conv" or needed.intersection(node.output):
            needed.update(node.input)
    inside: set[str] = set()
    constants = {x.name for x in graph.initializer} | {""}
    trunk = []
    for node in graph.node:
        inputs = set(node.input) - constants
        is_between = node.op_type in _BETWEEN_CONVOLUTIONS and inputs <= inside and needed.intersection(node.output)
        if node.op_type == "Conv" or (inputs and is_between):
            inside.update(node.output)
            trunk.append(node)
    return trunk


def in_float16(proto: Any) -> Any:
    """Halve the trunk's weights, and cast the values that enter and leave it."""
    onnx = extra("onnx")
    graph = proto.graph
    trunk = {node.output[0] for node in _trunk(graph)}
    weights = {x.name: x for x in graph.initializer}
    wanted = {name for node in graph.node if node.output[0] not in trunk for name in node.input}
    halved: set[str] = set()
    nodes = []
    for node in graph.node:
        if node.output[0] not in trunk:
            nodes.append(node)
            continue
        values = node.input[: 1 if node.op_type in ("Resize", "Split", "Slice") else None]  # the others are sizes
        for name in [name for name in dict.fromkeys(values) if name not in halved]:
            if name in weights:
                array = onnx.numpy_helper.to_array(weights[name]).astype(np.float16)
                graph.initializer.append(onnx.numpy_helper.from_array(array, f"{name}_half"))
            else:
                nodes.append(onnx.helper.make_node("Cast", [name], [f"{name}_half"], to=onnx.TensorProto.FLOAT16))
        outputs = list(node.output)
        halved.update(values, outputs)
        node.input[: len(values)] = [f"{name}_half" for name in values]
        node.output[:] = [f"{name}_half" for name in outputs]
        nodes.append(node)
        for name in wanted.intersection(outputs):
            nodes.append(onnx.helper.make_node("Cast", [f"{name}_half"], [name], to=onnx.TensorProto.FLOAT))
    used = {name for node in nodes for name in node.input}
    kept = [x for x in graph.initializer if x.name in used]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return proto


def in_int8(proto: Any, images: Iterable[np.ndarray]) -> Any:
    """Quantise symmetrically, in the QDQ form that TensorRT and OpenVINO read, with ranges from batches of `images`.

    The convolutions that give the outputs, and depthwise ones, cost little and lose much, so they stay as they are.
    Weights have 7 bits, since on a CPU with no VNNI the sums of 8-bit products overflow.
    """
    quantization = extra("onnxruntime.quantization")
    trunk = _trunk(proto.graph)
    consumed = {name for node in trunk for name in node.input}
    is_dense = {node.name: all(x.i == 1 for x in node.attribute if x.name == "group") for node in trunk}
    names = [x.name for x in trunk if x.op_type == "Conv" and x.output[0] in consumed and is_dense[x.name]]
    feeds = (dict(images=image) for image in images)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[name-defined]
        def get_next(self) -> dict | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        logging.disable(logging.WARNING)  # its advice is for those who call it
        try:
            options = dict(ActivationSymmetric=True, QuantizeBias=False, OpTypesToExcludeOutputQuantization=["Conv"])
            quantization.quantize_static(
                proto,
                path,
                Reader(),
                per_channel=True,
                reduce_range=True,
                nodes_to_quantize=names,
                extra_options=options,
            )
        finally:
            logging.disable(logging.NOTSET)
        return extra("onnx").load(path)
