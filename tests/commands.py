"""Running the command line in tests."""

from super_mamba.cli import main

SMALL_CROPS = [
    "train_dataloader.batch_size=8",
    "train_dataloader.dataset.pipeline.2.size=96",
    "train_cfg.val_interval=99",
]


def command(*words):
    return main([str(word) for word in words])


def quick_train(data, work_dir, *words, config="super-mamba_n"):
    return command("train", config, "--data", data, "--work-dir", work_dir, "--cfg-options", *SMALL_CROPS, *words)


def error_of(status, capsys):
    """The one line that a refused command printed."""
    lines = capsys.readouterr().err.splitlines()
    assert status == 1
    assert len(lines) == 1, lines
    return lines[0]
