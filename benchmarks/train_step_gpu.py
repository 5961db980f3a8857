"""A whole training step on the Triton scan and on mamba-ssm's: batch 16, 640 px, bf16, AdamW."""

import torch
from mmengine import DefaultScope, MMLogger
from mmengine.optim import build_optim_wrapper

from super_mamba.checkpoints.stored_model import build_model
from super_mamba.configs import load_config
from super_mamba.ops import use_scan_backend
from workloads import median_times, print_header, print_row

BACKENDS = "triton", "mamba_ssm"


def training_step(name, backend, state_size):
    config = load_config(name, {"model.backbone.block.state_size": state_size, "optim_wrapper.optimizer.type": "AdamW"})
    model = build_model(config.model, name).cuda()
    model.init_weights()
    optimizer = build_optim_wrapper(model, config.optim_wrapper)
    corners = torch.rand(160, 2) * 600
    boxes = torch.cat([torch.arange(160)[:, None] // 10, torch.randint(8, (160, 1)), corners, corners + 20], 1)
    images = torch.randint(256, (16, 640, 640, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    batch = dict(inputs=images.cuda(), data_samples=dict(bboxes_labels=boxes.cuda()))

    def step():
        with use_scan_backend(backend):
            model.train_step(batch, optimizer)

    return step


def main():
    DefaultScope.get_instance("benchmark", scope_name="mmdet")
    MMLogger.get_instance("benchmark", log_level="ERROR")
    print_header("Training step, ms", "Model", "N", *BACKENDS, "Ratio")
    for state_size in (1, 16):
        steps = {backend: training_step("super-mamba_s", backend, state_size) for backend in BACKENDS}
        ours, theirs = median_times(steps, 7, 0.3, torch.cuda.synchronize).values()
        print_row("super-mamba_s", state_size, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
