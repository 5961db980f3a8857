"""Run by torchrun, so that one start serves many commands. Each is a list of words in the JSON file given."""

import json
import os
import signal
import sys
from pathlib import Path

from super_mamba.cli import main  # isort: skip

import torch

from super_mamba.datasets.collate import stack_crops
from super_mamba.engine.batches import Batches
from super_mamba.engine.loop import BudgetTrainLoop

RANK = int(os.environ["RANK"])
take, run = Batches.take, BudgetTrainLoop.run


def take_with_faults(self, step, small):
    """The second process has no objects on its second step, and is alone in getting a signal."""
    batch = take(self, step, small)
    if RANK == 1 and step == 1 and self.loader.collate_fn.func is stack_crops:
        batch["data_samples"] = {name: rows[:0] for name, rows in batch["data_samples"].items()}
    if RANK == 1 and step == 2 and name == "stopped":
        signal.raise_signal(signal.SIGTERM)
    return batch


def run_and_record(self):
    weights = self.runner.bare_model.named_parameters()
    before = {key: x.detach().clone() for key, x in weights}
    run(self)
    after = dict(self.runner.bare_model.named_parameters())
    torch.save(dict(steps=self.iter, before=before, after=after), Path(self.runner.work_dir, f"rank{RANK}.pt"))


if __name__ == "__main__":
    Batches.take, BudgetTrainLoop.run, plan = take_with_faults, run_and_record, Path(sys.argv[1])
    torch.distributed.init_process_group("gloo")
    statuses = {}
    for name, words in json.loads(plan.read_text()).items():
        statuses[name] = main(words)
        torch.distributed.barrier()
    plan.with_name(f"statuses{RANK}.json").write_text(json.dumps(statuses))
    torch.distributed.destroy_process_group()
