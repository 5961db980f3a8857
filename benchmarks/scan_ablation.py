"""What the scan is worth: super-mamba_n against the same network with a convolution in its place, at equal steps.

    python benchmarks/scan_ablation.py path/to/datasets --lanes 2

The folder is the one that domains.py reads. Finished runs are kept in --out, and are not run again.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from domains import converted
from runs import kept_metrics, lanes, train_and_test
from workloads import print_header, print_row

# A residual 3x3 convolution costs about as much as a VSS block of its width.
NETWORKS = {
    "convolution": ["model.backbone.depths=[0,0,0,0]", "model.backbone.local_indices=[1,2,2,3,3]"],
    "scan at stride 32": [],
    "scans at strides 16 and 32": ["model.backbone.depths=[0,0,1,1]", "model.backbone.local_indices=[1,2,3]"],
}
CROP = "train_dataloader.dataset.pipeline.2"
# As many pixels a step as the default, in crops of four times the side of a mosaic's.
LARGE_CROPS = f"{CROP}.size=512", f"{CROP}.mosaic_share=0", "train_dataloader.batch_size=4"
TOO_RARE = "AP/OtherVehicle"  # HIT-UAV's val has 12


class Trial(NamedTuple):
    domain: str
    epochs: int
    seeds: int
    settings: tuple[str, ...] = ()


TRIALS = {"long": Trial("hit-uav", 24, 1), "large crops": Trial("nwpu", 14, 2, LARGE_CROPS)}


def score(trial, network, seed, data, folder):
    """Give the mAP50-95 on val of a run from scratch."""
    model = " ".join(["super-mamba_n", f"randomness.seed={seed}", *trial.settings, *NETWORKS[network]])
    make_run = partial(train_and_test, model, data, folder, "--from-scratch", "--epochs", trial.epochs)
    metrics = kept_metrics(make_run, folder, model=model, data=str(data.resolve()), epochs=trial.epochs)
    return mean(value for name, value in metrics.items() if name.startswith("AP/") and name != TOO_RARE)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--lanes", type=int, default=1, help="runs at once, each on its share of the cores")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/scan_ablation"))
    args = parser.parse_args()
    jobs = {(title, network): [] for title in TRIALS for network in NETWORKS}
    with lanes(args.lanes) as pool:
        for (title, network), runs in jobs.items():
            trial = TRIALS[title]
            data = converted(args.datasets, trial.domain, args.out)
            for seed in range(trial.seeds):
                folder = args.out / f"{title} {network} {seed}".replace(" ", "_")
                runs.append(pool.submit(score, trial, network, seed, data, folder))
        print_header("mAP50-95 on val, for each seed", "Network", *TRIALS)
        for network in NETWORKS:
            cells = [", ".join(f"{100 * run.result():.1f}" for run in jobs[title, network]) for title in TRIALS]
            print_row(network, *cells)


if __name__ == "__main__":
    main()
