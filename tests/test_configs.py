import pytest
import torch
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner

from commands import slow
from detectors import assert_all_parameters_learn
from super_mamba.checkpoints.format import new_checkpoint
from super_mamba.checkpoints.stored_model import build_model, build_stored_model
from super_mamba.configs import load_config, shipped_configs
from super_mamba.datasets.profile import load_split, profile_split
from super_mamba.engine.fitting import fit_loader, fit_model

NAMES = [name for name in shipped_configs() if "stock" not in name]
LARGE = [name for name in NAMES if name.startswith(("yolov9_c", "yolov9_s", "ablation_", "super-mamba_s_"))]


@pytest.mark.parametrize("name", [*(name for name in NAMES if name not in LARGE), *slow(*LARGE)])
def test_each_config_takes_a_training_step_and_reloads(name, scenes):
    config = load_config(name, {"train_dataloader.batch_size": 2, "train_dataloader.num_workers": 0})
    next(step for step in config.train_dataloader.dataset.pipeline if "size" in step).update(size=64)
    split = load_split(scenes, "train")
    profile = profile_split(split, config.get("longest_side"))
    fit_model(config, profile)
    fit_loader(config, "train", profile, split)
    model = build_model(config.model, name)
    before = next(model.parameters()).clone()
    batch = next(iter(Runner.build_dataloader(config.train_dataloader, seed=0)))
    assert model.train_step(batch, build_optim_wrapper(model, config.optim_wrapper))["loss"].isfinite()
    assert not next(model.parameters()).equal(before)
    if "bboxes_labels" in batch["data_samples"]:
        batch["data_samples"]["bboxes_labels"] = batch["data_samples"]["bboxes_labels"][:0]
    assert_all_parameters_learn(model, batch)  # even with no objects, or several processes would wait for ever
    reloaded = build_stored_model(new_checkpoint(model, config, profile), name)
    images = torch.randn(1, 1, 32, 32)
    torch.testing.assert_close(reloaded(images), model.eval()(images))
