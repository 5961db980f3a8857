"""Running the command line in tests."""

import pytest
import torch

from super_mamba.cli import main

SMALL_CROPS = [
    "train_dataloader.batch_size=8",
    "train_dataloader.dataset.pipeline.2.size=96",
    "train_cfg.val_interval=99",
]


def slow(*cases):
    """Further cases of a test, which only `make test-all` runs."""
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def command(*words):
    return main([str(word) for word in words])


def quick_train(data, work_dir, *words, config="super-mamba_n"):
    start = [] if any(x in str(words) for x in ("--fine-tune", "load_from")) else ["--from-scratch"]
    return command(
        "train", config, *start, "--data", data, "--work-dir", work_dir, "--cfg-options", *SMALL_CROPS, *words
    )


def error_of(status, capsys):
    """The one line that a refused command printed."""
    lines = capsys.readouterr().err.splitlines()
    assert status == 1
    assert len(lines) == 1, lines
    return lines[0]


def assert_same_run(folder, other):
    """Bit for bit: the best weights, and the last ones with their average and the optimiser's state."""
    for name, keys in (("best.pth", ["state_dict"]), ("last.pth", ["state_dict", "ema_state_dict", "optimizer"])):
        for key in keys:
            pair = (torch.load(each / name)[key] for each in (folder, other))
            torch.testing.assert_close(*(x["state"] if key == "optimizer" else x for x in pair), rtol=0, atol=0)
