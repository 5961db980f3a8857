"""Timed training runs, side by side on their own cores, whose results are kept."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch


def super_mamba(*words, log):
    with log.open("a") as console:
        subprocess.run([sys.executable, "-m", "super_mamba", *map(str, words)], check=True, stdout=console)


def train_and_test(model, data, folder, *flags):
    """Train with `flags` and test `model`, which is a config with any settings after it."""
    config, *settings = model.split()
    places = "--data", data, "--work-dir", folder
    options = "--cfg-options", "train_cfg.val_interval=1000000", *settings  # val must not choose the weights
    super_mamba("train", config, *flags, *places, *options, log=folder / "console.txt")
    super_mamba("test", config, folder / "best.pth", *places, *options, log=folder / "console.txt")


def run_by_default(model, data, minutes, folder, *flags):
    train_and_test(model, data, folder, "--max-time", minutes, *flags)


def run_from_scratch(model, data, minutes, folder):
    run_by_default(model, data, minutes, folder, "--from-scratch")


def run_folder(model, minutes, out):
    return out / f"{model.replace('/', '_')} {minutes:g} min".replace(" ", "_")


def kept_metrics(make_run, folder, **run):
    """Give the metrics that `make_run()` leaves in `folder`. A finished one that matches `run` is not made again."""
    if not (folder / "metrics.json").is_file():
        if (folder / "run.json").is_file():  # one of ours that was cut short
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        (folder / "run.json").write_text(json.dumps(run))
        make_run()
    if json.loads((folder / "run.json").read_text()) != run:
        sys.exit(f"{folder} holds a run with other settings, data or cores. Choose another --out.")
    return json.loads((folder / "metrics.json").read_text())


def scores(train, model, data, minutes, out):
    """Give the metrics of a timed run."""
    folder = run_folder(model, minutes, out)
    run = dict(model=model, data=str(data.resolve()), minutes=minutes, cores=len(os.sched_getaffinity(0)))
    return kept_metrics(partial(train, model, data, minutes, folder), folder, **run)


def _enter_lane(shares):
    cores = shares.get()
    os.sched_setaffinity(0, cores)
    os.environ["OMP_NUM_THREADS"] = str(len(cores))
    torch.set_num_threads(len(cores))


def lanes(count):
    """Give a pool of `count` processes, each on its share of the cores."""
    context = multiprocessing.get_context("spawn")
    cores = sorted(os.sched_getaffinity(0))
    if not 1 <= count <= len(cores):
        sys.exit(f"--lanes should be from 1 to the {len(cores)} cores")
    shares = context.Queue()
    width = len(cores) // count
    for lane in range(count):
        shares.put(cores[lane * width : (lane + 1) * width])
    return ProcessPoolExecutor(count, context, _enter_lane, (shares,))
