"""A detector as an ONNX graph of standard operators, for any batch, height and width.

It uses PyTorch's tracing exporter, which takes seconds. With free sizes, `torch.export` takes over a minute.
"""

import io
import json
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import torch

from ..ops import use_scan_backend
from ..ops.onnx_scan import LOOPS
from .dense import DenseDetector
from .onnx_network import FORMAT, FORMAT_VERSION, extra
from .selection import Selection

OPSET = 17
TRACED_SHAPE = 2, 150, 210


def _placeholder(name: str, graph: Any, *inputs: Any) -> Any:
    return graph.op(f"super_mamba::{name}", *inputs).setType(inputs[0].type().with_sizes([None] * LOOPS[name].rank))


def _rms_norm(graph: Any, x: Any, _shape: Any, weight: Any, epsilon: Any) -> Any:
    mean_square = graph.op("ReduceMean", graph.op("Mul", x, x), axes_i=[-1])
    root = graph.op("Sqrt", graph.op("Add", mean_square, graph.op("CastLike", epsilon, x)))
    return graph.op("Mul", graph.op("Div", x, root), weight)


def _softmax(graph: Any, x: Any, axis: Any, _dtype: Any) -> Any:
    """ONNX Runtime's own is several times slower along a short axis."""
    axes = [int(axis.node().t("value"))]
    terms = graph.op("Exp", graph.op("Sub", x, graph.op("ReduceMax", x, axes_i=axes)))
    return graph.op("Div", terms, graph.op("ReduceSum", terms, graph.op("Constant", value_t=torch.tensor(axes))))


@contextmanager
def _own_translations() -> Iterator[None]:
    symbolics: dict[str, Any] = {f"super_mamba::{name}": partial(_placeholder, name) for name in LOOPS}
    symbolics |= {"aten::rms_norm": _rms_norm, "aten::softmax": _softmax}
    with ExitStack() as stack:
        for name, symbolic in symbolics.items():
            version = OPSET if name.startswith("aten") else 1
            torch.onnx.register_custom_op_symbolic(name, symbolic, version)
            stack.callback(torch.onnx.unregister_custom_op_symbolic, name, version)
        yield


def _make_scan(node: Any, onnx: Any) -> None:
    loop = LOOPS[node.op_type]
    body = onnx.compose.add_prefix_graph(onnx.parser.parse_graph(f"step {loop.step}"), f"{node.name}/")
    for value in (*body.input, *body.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    outputs = [node.output[0] if k == loop.result else f"{node.name}/unused_{k}" for k in range(len(body.output))]
    scanned = len(node.input) - loop.carried
    node.CopyFrom(onnx.helper.make_node("Scan", node.input, outputs, node.name, body=body, num_scan_inputs=scanned))


def exported(model: Any, bands: int, metadata: dict[str, Any]) -> bytes:
    """`model` is folded. Each entry of `metadata` is stored as JSON."""
    onnx, traced = extra("onnx"), io.BytesIO()
    by_point = {0: "batch", 1: "points"}
    with use_scan_backend("onnx"), _own_translations(), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            DenseDetector(model).eval(),
            (torch.zeros(*TRACED_SHAPE, bands, dtype=torch.uint8),),
            traced,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=["boxes", "scores"],
            dynamic_axes=dict(images={0: "batch", 1: "height", 2: "width"}, boxes=by_point, scores=by_point),
            opset_version=OPSET,
            dynamo=False,
        )
    proto = onnx.load_from_string(traced.getvalue())
    for node in proto.graph.node:
        if node.domain == "super_mamba":
            _make_scan(node, onnx)
    del proto.opset_import[1:], proto.graph.value_info[:]
    settings = asdict(Selection.of(model.test_cfg))
    selection = {key: x for key, x in settings.items() if x or key not in ("class_agnostic", "min_bbox_size")}
    entries = dict(format=FORMAT, format_version=FORMAT_VERSION, selection=selection, **metadata)
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in entries.items()})
    onnx.checker.check_model(proto)
    return proto.SerializeToString()
