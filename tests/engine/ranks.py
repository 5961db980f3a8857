"""Run by torchrun, so that one start serves many commands. Each is a list of words in the JSON file given."""

import json
import os
import signal
import sys
from pathlib import Path

from super_mamba.cli import main  # isort: skip

import torch

from super_mamba.datasets.collate import stack_crops
from super_mamba.distributed import processes
from super_mamba.engine.loop import BudgetTrainLoop
from super_mamba.engine.runner import bare_model

RANK = int(os.environ["RANK"])
run_iter, run = BudgetTrainLoop.run_iter, BudgetTrainLoop.run


def run_iter_with_faults(self, step, batch):
    """The second process has no objects on its second step, and is alone in getting a signal."""
    if RANK == 1 and step == 1 and self.dataloader.collate_fn.func is stack_crops:
        batch["data_samples"] = {name: rows[:0] for name, rows in batch["data_samples"].items()}
    if RANK == 1 and step == 2 and name == "stopped":
        signal.raise_signal(signal.SIGTERM)
    run_iter(self, step, batch)


def run_and_record(self):
    weights = bare_model(self.runner).named_parameters()
    before = {key: x.detach().clone() for key, x in weights}
    run(self)
    after = dict(bare_model(self.runner).named_parameters())
    torch.save(dict(steps=self.iter, before=before, after=after), Path(self.runner.work_dir, f"rank{RANK}.pt"))


if __name__ == "__main__":
    BudgetTrainLoop.run_iter, BudgetTrainLoop.run, plan = run_iter_with_faults, run_and_record, Path(sys.argv[1])
    statuses = {}
    with processes("pytorch"):  # which ends gloo's threads, as a bare destroy_process_group does not
        for name, words in json.loads(plan.read_text()).items():
            statuses[name] = main(words)
            torch.distributed.barrier()
    plan.with_name(f"statuses{RANK}.json").write_text(json.dumps(statuses))
