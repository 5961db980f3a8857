"""Running an exported graph's convolutions in float16 or int8. The scan, the norms and the decoding stay float32."""

import logging
import tempfile
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .onnx_network import extra

_BETWEEN_CONVOLUTIONS = {"Sigmoid", "Mul", "Add", "Relu", "Concat", "Resize", "MaxPool", "Split", "Slice"}


def _trunk(graph: Any) -> list[Any]:
    """Give the convolutions, and the simple operators that lie between them."""
    needed = set()  # the values that lead to a convolution
    for node in reversed(graph.node):
        if node.op_type == "Conv" or needed.intersection(node.output):
            needed.update(node.input)
    inside = set()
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
    halved = {node.name for node in _trunk(proto.graph)}
    others = [node.name for node in proto.graph.node if node.name not in halved]
    convert = import_module("onnxruntime.transformers.float16").convert_float_to_float16
    graph = import_module("onnxruntime.transformers.onnx_model").OnnxModel(
        convert(proto, keep_io_types=True, node_block_list=others)
    )
    graph.remove_cascaded_cast_nodes()
    graph.remove_useless_cast_nodes()
    graph.topological_sort(is_deterministic=True)
    return graph.model


def in_int8(proto: Any, images: Iterable[np.ndarray]) -> Any:
    """Quantise symmetrically, in the QDQ form that TensorRT and OpenVINO read, with ranges from batches of `images`.

    The convolutions that give the outputs, and depthwise ones, cost little and lose much, so they stay as they are.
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
                proto, path, Reader(), per_channel=True, nodes_to_quantize=names, extra_options=options
            )
        finally:
            logging.disable(logging.NOTSET)
        return extra("onnx").load(path)
