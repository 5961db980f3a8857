"""What MMEngine's `load_checkpoint`, and so MMDetection's `init_detector`, make of this project's checkpoints."""

import re
from collections import OrderedDict
from functools import partial
from typing import Any

from mmengine.runner.checkpoint import CheckpointLoader, load_from_local

from .checkpoint import FORMAT, read_checkpoint, shipped_weights
from .stored_model import build_stored_model

_LOCAL_FILE = r"(?!.*:).*\.pth$"


@CheckpointLoader.register_scheme([_LOCAL_FILE, *(re.escape(name) + "$" for name in shipped_weights())])
def load_with_stored_model(filename: str, map_location: Any = None) -> Any:
    """Any other project's file passes through unchanged."""
    found = load_from_local(str(shipped_weights().get(filename, filename)), map_location)
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        return found
    checkpoint = read_checkpoint(filename)
    weights: Any = OrderedDict(found["state_dict"])
    extras = dict(stored_model=partial(build_stored_model, checkpoint, filename))
    weights._metadata = {"": dict(extras, preprocessing=checkpoint["preprocessing"])}  # for the outermost module
    return found | dict(state_dict=weights)
