"""Copy a run's best.pth into the package, in float16, under the name that users will give to `predict`."""

import argparse

from super_mamba.checkpoints.format import read_checkpoint, write_checkpoint
from super_mamba.datasets.profile import DataProfile
from super_mamba.weights import SHIPPED_WEIGHTS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("name", help="such as super-mamba_n_hit-uav")
    args = parser.parse_args()
    checkpoint = read_checkpoint(args.checkpoint)
    weights = {name: x.half() if x.is_floating_point() else x for name, x in checkpoint["state_dict"].items()}
    if overflowing := [name for name, x in weights.items() if not x.isfinite().all()]:
        parser.error(f"{overflowing[0]} does not fit float16")
    preprocessing = DataProfile.of(checkpoint).preprocessing.to_dict()  # with every default written out
    write_checkpoint(
        checkpoint | dict(state_dict=weights, preprocessing=preprocessing), SHIPPED_WEIGHTS / f"{args.name}.pth"
    )
