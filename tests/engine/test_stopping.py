"""A run that is stopped, killed or out of room loses no more than it must."""

import errno
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock

from commands import SMALL_CROPS, assert_same_run, command, error_of, quick_train
from super_mamba.engine.hooks import ProgressHook

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's sums come in no fixed order")

# 16 steps, with a validation after 8.
RECIPE = ["train_cfg.val_interval=1"]
SAVE_ALWAYS = "default_hooks.checkpoint.seconds_between_saves=0"


@pytest.fixture(scope="module")
def unbroken(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert quick_train(scenes, folder, *RECIPE, "--epochs", 2) == 0
    return folder


def resume(folder, *words):
    return command(
        "train", "super-mamba_n", "--work-dir", folder, "--resume", "--cfg-options", *SMALL_CROPS, *RECIPE, *words
    )


def at_step(patch, step, act):
    patch.setattr(ProgressHook, "before_train_iter", lambda _, runner, **__: runner.iter + 1 == step and act(runner))


def saved_step(folder):
    return torch.load(folder / "last.pth")["loop"]["iter"]


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 5), (signal.SIGTERM, 14)])
def test_a_signal_saves_first(scenes, unbroken, tmp_path, monkeypatch, capsys, number, step):
    with monkeypatch.context() as patch:
        at_step(patch, step, lambda _: signal.raise_signal(number))
        assert quick_train(scenes, tmp_path, *RECIPE, "--epochs", 2) == 128 + number
    assert f"last.pth holds step {step}. Go on with --resume." in capsys.readouterr().err
    assert resume(tmp_path) == 0
    assert_same_run(tmp_path, unbroken)


@pytest.mark.slow
def test_a_validation_that_was_cut_short_is_made_on_resuming(scenes, unbroken, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr("super_mamba.inference.predictor.detect", lambda *_: signal.raise_signal(signal.SIGINT))
        assert quick_train(scenes, tmp_path, *RECIPE, "--epochs", 2) == 130
    assert (saved_step(tmp_path), (tmp_path / "best.pth").exists()) == (8, False)
    assert resume(tmp_path) == 0
    assert "val at step 8" in capsys.readouterr().out
    assert_same_run(tmp_path, unbroken)

    assert resume(tmp_path) == 0
    printed = capsys.readouterr().out
    assert ("already used its budget" in printed, "other settings" in printed) == (True, False)
    assert resume(tmp_path, "train_dataloader.batch_size=16", "--epochs", 3) == 0
    assert saved_step(tmp_path) == 12, "two epochs were done, whatever the batch"
    assert "other settings for train_dataloader.batch_size." in capsys.readouterr().out


def test_resuming_brings_back_the_runs_options_but_none_that_could_run_code(scenes, tmp_path, capsys):
    options = "optim_wrapper.optimizer.lr=0.002", "optim_wrapper.precision=fp32", "optim_wrapper.optimizer.type=AdamW"
    assert quick_train(scenes, tmp_path, *options, "--max-time", 0.001) == 0
    words = "--work-dir", tmp_path, "--resume", "--cfg-options", options[2], "train_dataloader.batch_size=4"
    assert command("train", "super-mamba_n", *words) == 0
    assert "other settings for train_dataloader.batch_size." in capsys.readouterr().out
    assert command("train", "super-mamba_n", *words[:3]) == 0
    assert "other settings for optim_wrapper.optimizer.type." in capsys.readouterr().out


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_to_the_whole_job_while_it_writes(scenes, unbroken, tmp_path, number):
    settings = [*SMALL_CROPS, *RECIPE, SAVE_ALWAYS, "train_dataloader.num_workers=1"]
    words = ["train", "super-mamba_n", "--data", scenes, "--work-dir", tmp_path, "--epochs", "2"]
    words += ["--from-scratch", "--cfg-options"]
    with subprocess.Popen(
        [sys.executable, "-m", "super_mamba", *words, *settings], stderr=subprocess.PIPE, start_new_session=True
    ) as job:
        while not all((tmp_path / name).exists() for name in ("last.pth", ".partial.last.pth")):
            assert job.poll() is None
            time.sleep(0.001)
        os.killpg(job.pid, number)
        assert b"Traceback" not in job.communicate(timeout=60)[1]
    assert job.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert resume(tmp_path) == 0
    assert_same_run(tmp_path, unbroken)


def test_a_full_disk_is_named_and_keeps_the_last_checkpoint(scenes, unbroken, tmp_path, monkeypatch, capsys):
    def no_room(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        at_step(patch, 4, lambda _: patch.setattr(os, "fsync", no_room))
        status = quick_train(scenes, tmp_path, *RECIPE, SAVE_ALWAYS, "--epochs", 2)
    assert f"No space left on device: '{tmp_path / 'last.pth'}'" in error_of(status, capsys)
    assert (saved_step(tmp_path), list(tmp_path.glob(".partial*"))) == (3, [])
    assert resume(tmp_path) == 0
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: x.data.fill_(torch.nan), "loss (loss_cls"),
        (lambda x: x.register_hook(lambda grad: grad * torch.nan), "gradient"),
    ],
)
def test_a_run_that_stays_non_finite_stops_with_its_cause(scenes, tmp_path, monkeypatch, capsys, spoil, cause):
    at_step(monkeypatch, 6, lambda runner: spoil(runner.model.bbox_head.head_module.cls_preds[0][-1].bias))
    message = error_of(quick_train(scenes, tmp_path, *RECIPE, SAVE_ALWAYS, "--epochs", 1), capsys)
    assert f"The {cause}" in message
    assert "has not been finite since step 6" in message
    assert (saved_step(tmp_path), (tmp_path / "best.pth").exists()) == (5, False)


def test_two_runs_cannot_share_a_folder(scenes, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        assert "Another run is training in" in error_of(quick_train(scenes, tmp_path, "--epochs", 1), capsys)
