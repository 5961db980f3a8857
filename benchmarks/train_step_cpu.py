"""A training step of the default recipe on a CPU, with and without our layers' kernels, and the loader's rate.

python benchmarks/train_step_cpu.py data/hit-uav
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from mmengine import DefaultScope, MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner

from super_mamba.checkpoints.stored_model import build_model
from super_mamba.configs import load_config
from super_mamba.datasets.profile import load_split
from super_mamba.engine.fitting import config_profile, fit_loader, fit_model
from super_mamba.memory import keep_freed_memory
from workloads import median_times, print_header, print_row


def fitted(name, split):
    config = load_config(name, {"train_dataloader.num_workers": 0})
    profile = config_profile(config, split)
    fit_model(config, profile)
    fit_loader(config, "train", profile, split)
    return config


def training_step(config, batch, fused):
    model = build_model(config.model, config.filename)
    model.init_weights()
    optimizer = build_optim_wrapper(model, config.optim_wrapper)

    def step():
        with ExitStack() as stack:
            for module in () if fused else ("ops.convolution", "ops.norms", "models.layers.rfaconv"):
                stack.enter_context(patch(f"super_mamba.{module}.has_cpu_kernels", lambda _: False))
            model.train_step(batch, optimizer)

    return step


def main():
    DefaultScope.get_instance("benchmark", scope_name="mmdet")
    MMLogger.get_instance("benchmark", log_level="ERROR")
    keep_freed_memory()
    split = load_split(Path(sys.argv[1]), "train")
    ours = fitted("super-mamba_n", split)
    baseline = fitted("yolov8_n", split)
    batches = iter(Runner.build_dataloader(ours.train_dataloader, seed=0))
    batch = next(batches)
    jobs = {
        "super-mamba_n": training_step(ours, batch, fused=True),
        "super-mamba_n on PyTorch's operators": training_step(ours, batch, fused=False),
        "yolov8_n": training_step(baseline, batch, fused=True),
        "Loading, with most images not yet cached": lambda: next(batches),
    }
    print_header(f"A batch of {len(batch['inputs'])} crops", "Work", "ms")
    for title, milliseconds in median_times(jobs, 15).items():
        print_row(title, f"{milliseconds:.0f}")


if __name__ == "__main__":
    main()
