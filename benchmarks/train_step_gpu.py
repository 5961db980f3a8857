"""A whole training step on a GPU in bf16: replayed and launched from Python, on the Triton scan and on mamba-ssm's."""

import os
from importlib.util import find_spec
from unittest.mock import patch

import torch
from mmengine import DefaultScope, MMLogger
from mmengine.optim import build_optim_wrapper

from super_mamba.checkpoints.stored_model import build_model
from super_mamba.configs import load_config
from super_mamba.ops import use_scan_backend
from super_mamba.ops.cuda_graphs import VARIABLE
from workloads import median_times, print_header, print_row

# Each config with its state size, batch size and side.
WORKLOADS = [
    ("super-mamba_n", 1, 16, 256),
    ("super-mamba_n", 1, 128, 320),
    ("soar_t", None, 16, 256),
    ("super-mamba_s", 1, 16, 256),
    ("super-mamba_s", 1, 16, 640),
    ("super-mamba_s", 16, 16, 640),
]
OBJECTS_AN_IMAGE = 10


def training_step(name, state_size, batch_size, side, backend, is_replayed):
    config = load_config(name, {"model.backbone.block.state_size": state_size} if state_size else {})
    model = build_model(config.model, name).cuda()
    model.init_weights()
    optimizer = build_optim_wrapper(model, config.optim_wrapper)
    count = batch_size * OBJECTS_AN_IMAGE
    corners = torch.rand(count, 2) * (side - 20)
    owners = torch.arange(count)[:, None] // OBJECTS_AN_IMAGE
    boxes = torch.cat([owners, torch.randint(8, (count, 1)), corners, corners + 20], 1)
    images = torch.randint(256, (batch_size, side, side, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    batch = dict(inputs=images.cuda(), data_samples=dict(bboxes_labels=boxes.cuda()))

    def step():
        with use_scan_backend(backend), patch.dict(os.environ, {VARIABLE: str(int(is_replayed))}):
            model.train_step(batch, optimizer)

    for _ in range(5):
        step()
    return step


def main():
    DefaultScope.get_instance("benchmark", scope_name="mmdet")
    MMLogger.get_instance("benchmark", log_level="ERROR")
    backends = ["triton", "mamba_ssm"] if find_spec("mamba_ssm") else ["triton"]
    ways = {f"{x}, {how}": (x, how == "replayed") for x in backends for how in ("replayed", "launched")}
    print_header(f"Training step on {torch.cuda.get_device_name()}, ms", "Model", "N", "Batch", "Side", *ways)
    for workload in WORKLOADS:
        steps = {name: training_step(*workload, *way) for name, way in ways.items()}
        times = median_times(steps, 3, 0.2, torch.cuda.synchronize)
        print_row(*(x or "" for x in workload), *(f"{x:.1f}" for x in times.values()))


if __name__ == "__main__":
    main()
