"""Scoring the weights that a run starts from, so that best.pth is never worse than they are."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..console import console
from ..evaluation.scoring import Report, headline
from .checkpoint import stored_profile


class ScoredWeights(NamedTuple):
    checkpoint: dict
    report: Report | None  # only the first process has one


def score_starting_weights(runner: Any, source: str | Path, checkpoint: dict) -> ScoredWeights:
    """Score the runner's model on val, and make that the score to beat. No hook hears of it.

    The model holds the weights of `checkpoint`, and sees the images at that one's scale, which the run's may not be.
    """
    profile = runner.profile
    preprocessing = replace(stored_profile(checkpoint).preprocessing, bands=profile.preprocessing.bands)
    runner.profile = replace(profile, preprocessing=preprocessing)
    try:
        with runner.without_hooks():
            runner.best_metrics = runner.val_loop.run()
        runner.best_is_start = True
        starting = runner.new_checkpoint(checkpoint.get("training_images", []))
    finally:
        runner.profile = profile
    console.print(f"Before training, {source} has {headline(runner.best_metrics)} on val.")
    return ScoredWeights(starting, getattr(runner.val_evaluator.metrics[0], "report", None))
