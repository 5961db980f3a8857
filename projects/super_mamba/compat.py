"""Lets MMDetection run on mmcv-lite, which lacks the compiled module `mmcv._ext`, and on Python 3.14."""

import pkgutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def _nms(boxes: Any, scores: Any, iou_threshold: float, offset: int) -> Any:
    from torchvision.ops import nms

    return nms(boxes.float() + boxes.new_tensor([0, 0, offset, offset]), scores.float(), iou_threshold)


def _missing_operator(name: str) -> Callable:
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*_: Any, **__: Any) -> None:
        raise NotImplementedError(
            f"The operator {name} needs mmcv's compiled extension. Replace mmcv-lite with a full build of mmcv."
        )

    return refuse


class _StandIn(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "mmcv._ext" else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(nms=_nms, __getattr__=_missing_operator)


class _UncachedGrammar(MetaPathFinder):
    """MMEngine imports YAPF, whose cache one process can read while another writes it, as under torchrun."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "yapf_third_party._ylib2to3.pygram":
            driver: Any = import_module("yapf_third_party._ylib2to3.pgen2.driver")
            driver.load_grammar = partial(driver.load_grammar, force=True, save=False)


def install() -> None:
    """The stand-in goes last among the finders, so a real extension wins."""
    sys.meta_path.append(_StandIn())
    sys.meta_path.insert(0, _UncachedGrammar())
    vars(pkgutil).setdefault("find_loader", find_spec)  # MMEngine asks it whether the extension exists
    warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")  # of MMDetection's grid of points
