"""Where a run starts: from nothing, from other weights, or from where it stopped."""

import os
from pathlib import Path

from mmengine import Config

from ..checkpoints.format import read_any_checkpoint, read_checkpoint
from ..errors import InputError

Start = tuple[str | Path, dict]  # a checkpoint's name and content


def last_checkpoint(folder: Path) -> Path:
    """Give a run's latest file, which `last_checkpoint` names. The folder may have moved since."""
    pointer = folder / "last_checkpoint"
    return folder / Path(os.fsdecode(pointer.read_bytes()).strip()).name if pointer.is_file() else folder / "last.pth"


def refuse_earlier_weights(folder: Path) -> None:
    if last_checkpoint(folder).exists() or (folder / "best.pth").exists():
        raise InputError(f"{folder} holds an earlier run's weights. Go on with --resume, or choose another --work-dir.")


def starting_point(config: Config, resume_from: str | Path | None) -> Start | None:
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
    return (source, read_any_checkpoint(source)) if source and "://" not in source else None
