"""A detector as an ONNX graph of standard operators, for any size of input or for one."""

import copy
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from importlib import import_module
from typing import Any

import torch

from ..ops import use_scan_backend
from ..structures.selection import Selection
from .dense import DenseDetector
from .onnx_network import FORMAT, FORMAT_VERSION, extra

OPSET = 18
MOST_BOXES_A_CLASS = 2000  # the limit of TensorRT's NMS
TRACED_SHAPE = 2, 150, 210
_FREE_AXES = dict(images=("batch", "height", "width"), boxes=("batch", "points"), scores=("batch", "points"))


def _softmax(x: Any, dim: int, dtype: int = -1) -> Any:
    """Spell softmax out. ONNX Runtime's own is several times slower along a short axis."""
    op = extra("onnxscript").opset18
    terms = op.Exp(op.Sub(x, op.ReduceMax(x, [dim])))
    return op.Div(terms, op.ReduceSum(terms, [dim]))


def _softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    """Spell softplus out. ONNX Runtime's own is not vectorised."""
    op = extra("onnxscript").opset18
    one, factor = (op.Constant(value_float=float(value)) for value in (1, beta))
    x = op.Mul(x, factor)
    return op.Div(op.Add(op.Relu(x), op.Log(op.Add(one, op.Exp(op.Neg(op.Abs(x)))))), factor)


def _gelu(x: Any, approximate: str = "none") -> Any:
    """Spell GELU in the order that runtimes recognise. OpenCV 5.1 crashes on reading the exporter's own."""
    if approximate != "none":
        return import_module("onnxscript.function_libs.torch_lib.ops.nn").aten_gelu(x, approximate)
    op = extra("onnxscript").opset18
    root, one, half = (op.Constant(value_float=value) for value in (2**0.5, 1.0, 0.5))
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, root)), one)), half)


def _translated(model: Any, bands: int, size: Sequence[int] | None) -> Any:
    extra("onnxscript")
    from ..ops.onnx_scan import scan_graph

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(*((1, size[1], size[0]) if size else TRACED_SHAPE), bands, dtype=torch.uint8)
    translations: dict = {torch.ops.super_mamba.onnx_scan.default: scan_graph, torch.ops.aten.softmax.int: _softmax}
    translations |= {torch.ops.aten.gelu.default: _gelu, torch.ops.aten.softplus.default: _softplus}
    # At a known length the scan unrolls into a few steps of halving, and needs no loop.
    with use_scan_backend("torch" if size else "onnx"), torch.no_grad():
        program: Any = torch.onnx.export(
            DenseDetector(model).eval(),
            (example,),
            input_names=["images"],
            output_names=["boxes", "scores"],
            dynamic_shapes=None if size else [dict.fromkeys(range(3), torch.export.Dim.AUTO)],
            custom_translation_table=translations,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    return program.model_proto


def _tidy(graph: Any, is_fixed: bool) -> None:
    """Name the free axes, and drop the exporter's notes, which hold the paths of source files."""
    for value in () if is_fixed else (*graph.input, *graph.output):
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


def dense_graph(model: Any, bands: int, size: Sequence[int] | None = None) -> Any:
    """Translate a folded model. With a `size`, a width and a height, it takes one image of that size."""
    proto = _translated(model, bands, size)
    _cast_first(proto.graph)
    _type_loops(proto.graph, extra("onnx").TensorProto.FLOAT)
    _tidy(proto.graph, bool(size))
    return proto


def add_nms(proto: Any, selection: Selection) -> None:
    """Make the outputs one image's detections, class by class: `boxes`, `scores` and `labels`."""
    onnx = extra("onnx")
    graph = proto.graph
    for node in graph.node:
        node.output[:] = [f"all_{name}" if name in ("boxes", "scores") else name for name in node.output]
    nms = onnx.parser.parse_graph(f"""
        nms (float[1, P, 4] all_boxes, float[1, P, C] all_scores)
            => (float[detections, 4] boxes, float[detections] scores, int64[detections] labels)
        <int64[1] nms_most = {{{min(selection.max_per_img, MOST_BOXES_A_CLASS)}}},
         float[1] nms_iou = {{{selection.iou_threshold:f}}}, float[1] nms_least = {{{selection.score_thr:f}}},
         int64 nms_one = {{1}}, int64[2] nms_place = {{0, 2}}>
        {{
            nms_scores = Transpose <perm = [0, 2, 1]> (all_scores)
            nms_kept = NonMaxSuppression (all_boxes, nms_scores, nms_most, nms_iou, nms_least)
            nms_points = Gather <axis = 1> (nms_kept, nms_place)
            boxes = GatherND (all_boxes, nms_points)
            scores = GatherND (nms_scores, nms_kept)
            labels = Gather <axis = 1> (nms_kept, nms_one)
        }}""")
    graph.node.extend(nms.node)
    graph.initializer.extend(nms.initializer)
    del graph.output[:]
    graph.output.extend(nms.output)


def described(proto: Any, model: Any, metadata: dict[str, Any]) -> bytes:
    """Give the file of a model's graph. Each entry of `metadata` is stored as JSON."""
    onnx = extra("onnx")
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
