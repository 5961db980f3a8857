"""Our models as the inference benchmarks load and call them."""

import itertools

from super_mamba.checkpoints.format import new_checkpoint, write_checkpoint
from super_mamba.checkpoints.stored_model import build_model
from super_mamba.configs import load_config
from super_mamba.datasets.profile import DataProfile
from super_mamba.engine.fitting import fit_model
from super_mamba.media.preprocessing import Preprocessing

SHIPPED = "super-mamba_n_hit-uav"
CLASSES = 4


def checkpoint_of(name, folder):
    if name == SHIPPED:
        return SHIPPED
    config = load_config(name)
    profile = DataProfile(list("abcd"), [1, 2, 3, 4], Preprocessing(bands=1))
    fit_model(config, profile)
    model = build_model(config.model, name)
    model.init_weights()
    write_checkpoint(new_checkpoint(model, config, profile), folder / f"{name}.pth")
    return folder / f"{name}.pth"


def in_turn(detect, sources):
    remaining = itertools.cycle(sources)
    return lambda: detect(next(remaining))
