"""Bringing a loop and its schedulers to the step at which a run was saved."""

from typing import Any


def _schedulers(runner: Any) -> list[Any]:
    schedulers = runner.param_schedulers or []
    return [x for group in schedulers.values() for x in group] if isinstance(schedulers, dict) else schedulers


def follows_scores(runner: Any) -> bool:
    """Whether a scheduler's state depends on the scores so far, so that it has to be stored."""
    return any(getattr(scheduler, "need_val_args", False) for scheduler in _schedulers(runner))


def _groups(runner: Any) -> list[dict]:
    wrappers = runner.optim_wrapper.values() if hasattr(runner.optim_wrapper, "values") else [runner.optim_wrapper]
    return [group for wrapper in wrappers for group in wrapper.param_groups]


def optimizer_settings(runner: Any) -> list[dict]:
    """Copy each parameter group's rate and other settings."""
    return [{key: value for key, value in group.items() if key != "params"} for group in _groups(runner)]


def replay_schedule(runner: Any, first_settings: list[dict]) -> None:
    """Step the schedulers from the start to the loop's step.

    Their stored state would hold the earlier budget and rate, which a resumed run may change.
    """
    for group, settings in zip(_groups(runner), first_settings, strict=True):
        group.update(settings)
    schedulers = _schedulers(runner)
    steps_an_epoch = len(runner.train_dataloader)
    for step in range(1, runner.iter + 1):
        for by_epoch in (False, True) if step % steps_an_epoch == 0 else (False,):
            for scheduler in schedulers:
                if scheduler.by_epoch == by_epoch:
                    scheduler.step()
