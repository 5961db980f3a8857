"""A detector as an ONNX graph of standard operators, for any batch, height and width."""

import copy
import json
import logging
from dataclasses import asdict
from typing import Any

import torch

from ..ops import use_scan_backend
from ..structures.selection import Selection
from .dense import DenseDetector
from .onnx_network import FORMAT, FORMAT_VERSION, extra

OPSET = 18
TRACED_SHAPE = 2, 150, 210
_FREE_AXES = dict(images=("batch", "height", "width"), boxes=("batch", "points"), scores=("batch", "points"))


def _softmax(x: Any, dim: int, dtype: int = -1) -> Any:
    """Spell softmax out. ONNX Runtime's own is several times slower along a short axis."""
    op = extra("onnxscript").opset18
    terms = op.Exp(op.Sub(x, op.ReduceMax(x, [dim])))
    return op.Div(terms, op.ReduceSum(terms, [dim]))


def _translated(model: Any, bands: int) -> Any:
    extra("onnxscript")
    from ..ops.onnx_scan import scan_graph

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(*TRACED_SHAPE, bands, dtype=torch.uint8)
    translations: dict = {torch.ops.super_mamba.onnx_scan.default: scan_graph, torch.ops.aten.softmax.int: _softmax}
    with use_scan_backend("onnx"), torch.no_grad():
        program: Any = torch.onnx.export(
            DenseDetector(model).eval(),
            (example,),
            input_names=["images"],
            output_names=["boxes", "scores"],
            dynamic_shapes=[dict.fromkeys(range(3), torch.export.Dim.AUTO)],
            custom_translation_table=translations,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    return program.model_proto


def _tidy(graph: Any) -> None:
    """Name the free axes, and drop the exporter's notes, which hold the paths of source files."""
    for value in (*graph.input, *graph.output):
        for axis, name in zip(value.type.tensor_type.shape.dim, _FREE_AXES.get(value.name, ()), strict=False):
            axis.dim_param = name
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]


def _cast_first(graph: Any) -> None:
    """Let only the cast read the images, since TensorRT takes uint8 into no other operator, not even `Shape`."""
    cast = copy.deepcopy(next(node for node in graph.node if node.op_type == "Cast" and "images" in node.input))
    graph.node.remove(cast)
    for node in graph.node:
        node.input[:] = [cast.output[0] if name == "images" else name for name in node.input]
    graph.node.insert(0, cast)


def _type_loops(graph: Any, float_type: int) -> None:
    """Give the values of each scan's loop their type, which OpenVINO does not infer."""
    bodies = [x.g for node in graph.node if node.op_type == "Scan" for x in node.attribute if x.name == "body"]
    for value in (value for body in bodies for value in (*body.input, *body.output)):
        value.type.tensor_type.elem_type = float_type


def exported(model: Any, bands: int, metadata: dict[str, Any]) -> bytes:
    """Give the ONNX file of a folded model. Each entry of `metadata` is stored as JSON."""
    onnx = extra("onnx")
    proto = _translated(model, bands)
    _cast_first(proto.graph)
    _type_loops(proto.graph, onnx.TensorProto.FLOAT)
    _tidy(proto.graph)
    optional = (
        "class_agnostic",
        "min_bbox_size",
        "vote_iou",
    )  # left out where unset, so that every release can read the file
    selection = {key: x for key, x in asdict(Selection.of(model.test_cfg)).items() if x or key not in optional}
    entries = dict(format=FORMAT, format_version=FORMAT_VERSION, selection=selection, **metadata)
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in entries.items()})
    onnx.checker.check_model(proto)
    return proto.SerializeToString()
