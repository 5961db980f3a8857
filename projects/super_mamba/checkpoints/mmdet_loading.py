"""What MMEngine's `load_checkpoint`, and so its runner and MMDetection's `init_detector`, make of a local file."""

from collections import OrderedDict
from functools import partial
from pathlib import Path
from typing import Any

from mmengine.runner.checkpoint import CheckpointLoader

from .format import FORMAT, for_mmengine, read_any_checkpoint
from .stored_model import build_stored_model

_NOT_A_URL = r"(?!.*://)"


@CheckpointLoader.register_scheme(_NOT_A_URL)
def load_with_stored_model(filename: str, map_location: Any = None) -> Any:
    """Load safely, and onto the CPU. MMEngine's own loader cannot open MMEngine's files on today's PyTorch."""
    checkpoint = read_any_checkpoint(Path(filename).expanduser() if filename.startswith("~") else filename)
    if checkpoint.get("format") != FORMAT:
        return for_mmengine(checkpoint) if "meta" in checkpoint else checkpoint
    weights: Any = OrderedDict(checkpoint["state_dict"])
    extras = dict(stored_model=partial(build_stored_model, checkpoint, filename))
    weights._metadata = {"": dict(extras, preprocessing=checkpoint["preprocessing"])}  # for the outermost module
    return for_mmengine(checkpoint) | dict(state_dict=weights)
