"""Reading a PyTorch file, ours or MMEngine's, without running anything that it names."""

import ast
import zipfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch


class _LeftOut:
    """Takes the place of MMEngine's log of earlier losses, which is stored with references to functions."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def _allowed_names() -> list[Any]:
    """NumPy's numbers are in scores and in schedulers' states."""
    scalar = np.float64().__reduce__()[0]
    new_array = np.empty(0).__reduce__()[0]
    numbers = [type(np.dtype(code)) for code in "?bBhHiIlLqQefd"]
    names: list[Any] = [np.dtype, np.ndarray, Counter, defaultdict, *numbers]
    for module in "numpy.core.multiarray", "numpy._core.multiarray":
        names += [(scalar, f"{module}.scalar"), (new_array, f"{module}._reconstruct")]
    return [*names, (_LeftOut, "mmengine.logging.history_buffer.HistoryBuffer"), (_LeftOut, "builtins.getattr")]


def load_safely(path: Path) -> Any:
    """Load a file after checking its sums. PyTorch checks none, and would load changed weights."""
    if zipfile.is_zipfile(path):  # older files are no archives
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                raise zipfile.BadZipFile(member)
    with torch.serialization.safe_globals(_allowed_names()):
        content = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(content, dict) and "message_hub" in content:
        content["message_hub"]["log_scalars"] = {}
    return content


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "dict":
        settings = dict(*map(_value, node.args))
        return settings | {keyword.arg: _value(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.Dict):
        return {_value(key): _value(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    if isinstance(node, ast.List | ast.Tuple):
        return (list if isinstance(node, ast.List) else tuple)(map(_value, node.elts))
    return ast.literal_eval(node)


def parse_config(text: Any) -> dict:
    """Read the config that MMEngine stores as Python text. Any setting that is not plain data is left out."""
    try:
        statements = ast.parse(text).body
    except (SyntaxError, TypeError, ValueError, RecursionError):
        return {}
    config = {}
    for statement in statements:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            try:
                config[statement.targets[0].id] = _value(statement.value)
            except (TypeError, ValueError, RecursionError):
                continue
    return config
