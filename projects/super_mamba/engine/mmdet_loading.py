"""What MMEngine's `load_checkpoint`, and so MMDetection's `init_detector`, make of this project's checkpoints."""

from collections import OrderedDict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine.runner.checkpoint import CheckpointLoader, load_from_local

from .checkpoint import FORMAT, read_checkpoint, shipped_weights
from .stored_model import build_stored_model

_NOT_A_URL = r"(?!.*://)"


@CheckpointLoader.register_scheme(_NOT_A_URL)
def load_with_stored_model(filename: str, map_location: Any = None) -> Any:
    """Any other project's file passes through unchanged."""
    path = Path(filename).expanduser()
    path = path if path.is_file() else shipped_weights().get(filename, path)
    # Release 0.3.0 and earlier stored a GPU's tensors as such.
    found = load_from_local(str(path), map_location or (None if torch.cuda.is_available() else "cpu"))
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        return found
    checkpoint = read_checkpoint(path)
    weights: Any = OrderedDict(found["state_dict"])
    extras = dict(stored_model=partial(build_stored_model, checkpoint, filename))
    weights._metadata = {"": dict(extras, preprocessing=checkpoint["preprocessing"])}  # for the outermost module
    return found | dict(state_dict=weights)
