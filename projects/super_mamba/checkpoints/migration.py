"""Bringing a checkpoint from an earlier release to the form that today's code reads.

This is the only code that knows about earlier releases. `tests/fixtures/` has files for it.
"""

_REMOVED_LOOP_SETTINGS = "small_crops_share", "small_crops_shrink"


def migrated(checkpoint: dict) -> dict:
    """Fill in, in place, what format 1 has gained since its first release."""
    config = checkpoint["config"]
    checkpoint.setdefault("training_images", [])
    model = config["model"]
    if model.get("type") == "SingleStageDetector" and model.get("bbox_head", {}).get("type") == "SmallObjectHead":
        model["type"] = "SmallObjectDetector"
    if isinstance(config.get("train_cfg"), dict):
        for setting in _REMOVED_LOOP_SETTINGS:
            config["train_cfg"].pop(setting, None)
    if "loop" in checkpoint:
        checkpoint["loop"] = dict(validated_iter=0, steps_an_epoch=None) | checkpoint["loop"]
    return checkpoint
