"""Where a run starts: from nothing, from other weights, or from where it stopped."""

import os
from pathlib import Path

from mmengine import Config

from ..checkpoints.format import read_any_checkpoint, read_checkpoint
from ..checkpoints.stored_layers import has_layers_of
from ..configs import nested_dicts
from ..console import console
from ..engine.fitting import needs_data
from ..errors import InputError
from ..weights import BASE_WEIGHTS

Start = tuple[str | Path, dict]  # a checkpoint's name and content


def last_checkpoint(folder: Path) -> Path:
    """Give a run's latest file, which `last_checkpoint` names. The folder may have moved since."""
    pointer = folder / "last_checkpoint"
    return folder / Path(os.fsdecode(pointer.read_bytes()).strip()).name if pointer.is_file() else folder / "last.pth"


def refuse_earlier_weights(folder: Path) -> None:
    if last_checkpoint(folder).exists() or (folder / "best.pth").exists():
        raise InputError(f"{folder} holds an earlier run's weights. Go on with --resume, or choose another --work-dir.")


def _base_weights(config: Config) -> Start | None:
    """Give the shipped base weights, if the config has their layers and starts none of its own from other weights."""
    if any(part.get("init_cfg") for part in nested_dicts(config.model)) or not needs_data(config, "train"):
        return None
    checkpoint = read_checkpoint(BASE_WEIGHTS)
    return (BASE_WEIGHTS, checkpoint) if has_layers_of(config, checkpoint) else None


def starting_point(config: Config, resume_from: str | Path | None, from_scratch: bool) -> Start | None:
    """Find and read the weights that a run starts from. A start from the base weights sets `fine_tune`."""
    if from_scratch and (config.get("fine_tune") or (config.get("load_from") and not config.get("resume"))):
        raise InputError("--from-scratch cannot go with --fine-tune or load_from.")
    if config.get("resume"):
        last = Path(resume_from or last_checkpoint(Path(config.work_dir)))
        if not last.is_file():
            raise InputError(f"There is nothing to resume: {last} does not exist. Start the run without --resume.")
        if last.resolve().parent != Path(config.work_dir).resolve():
            refuse_earlier_weights(Path(config.work_dir))
        checkpoint = read_any_checkpoint(last)
        if "optimizer" not in checkpoint:
            raise InputError(f"{last} holds weights only, so it cannot be resumed.")
        return last, checkpoint
    refuse_earlier_weights(Path(config.work_dir))
    if config.get("fine_tune") and config.get("load_from"):
        raise InputError("Give either --fine-tune or load_from.")
    if config.get("fine_tune"):
        return config.fine_tune, read_checkpoint(config.fine_tune)
    source = config.get("load_from")
    if not source and not from_scratch and (base := _base_weights(config)):
        config.update(fine_tune=BASE_WEIGHTS, starts_from_base=True)
        console.print(f"Starting from the weights {BASE_WEIGHTS}. --from-scratch starts from none.")
        return base
    return (source, read_any_checkpoint(source)) if source and "://" not in source else None
