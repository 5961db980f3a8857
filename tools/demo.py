"""Draw synthetic thermal scenes, train on some, and test on others. Replaces work_dirs/demo."""

import json
import shutil
import sys
from pathlib import Path

from super_mamba.cli import main
from super_mamba.datasets.synthetic import write_dataset

FOLDER = Path("work_dirs/demo")
LEAST_MAP50 = 0.8


def run(command: str) -> None:
    print(f"\n$ super-mamba {command}", flush=True)
    if status := main(command.split()):
        sys.exit(status)


if __name__ == "__main__":
    if FOLDER.exists():
        shutil.rmtree(FOLDER)
    print(f"Drawing scenes into {FOLDER}/data", flush=True)
    write_dataset(FOLDER / "data", {"train": 640, "val": 20, "test": 40})
    places = f"--data {FOLDER}/data --work-dir {FOLDER}"
    # A count of steps, not of minutes, so that a slower machine learns as much.
    run(f"train super-mamba_n {places} --epochs 6")
    run(f"test super-mamba_n {FOLDER}/best.pth {places} --split test --show-dir {FOLDER}/pictures")
    if (score := json.loads((FOLDER / "metrics.json").read_text())["mAP50"]) < LEAST_MAP50:
        sys.exit(f"The demo should reach an mAP50 of {LEAST_MAP50}, and reached {score:.3f}.")
