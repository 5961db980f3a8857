"""Train on a few labelled images, with and without the rest of the training images as unlabelled ones, at equal time.

    python benchmarks/unlabelled.py path/to/datasets --domains hit-uav nwpu ssdd --minutes 15

The datasets are those of domains.py. HIT-UAV and Halmstad start from scratch, and the others from the base weights.
"""

import argparse
import random
import shutil
from functools import partial
from pathlib import Path

from domains import DOMAINS, IN_BASE_WEIGHTS, cell, converted
from runs import lanes, run_by_default, scores
from super_mamba.labels.coco_file import read_split, write_split
from workloads import print_header, print_row


def with_few_labels(data, share, folder):
    """Make a dataset of a `share` of the training images, and a folder of links to the others. Give their numbers."""
    train = read_split(data / "train.json")
    scenes = random.Random(0).sample(train.scenes, len(train.scenes))
    count = round(share * len(scenes))
    shutil.rmtree(folder / "unlabelled", ignore_errors=True)
    (folder / "unlabelled").mkdir(parents=True)
    for name, own in dict(train=scenes[:count], val=read_split(data / "val.json").scenes).items():
        write_split(folder / f"{name}.json", own, list(train.category_ids), train.info)
    for scene in scenes[count:]:
        (folder / "unlabelled" / scene.path.name).symlink_to(scene.path.resolve())
    return count, len(scenes) - count


def train(flags, model, data, minutes, folder):
    run_by_default(model, data, minutes, folder, *flags)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--domains", nargs="+", choices=DOMAINS, default=["hit-uav", "nwpu", "ssdd"])
    parser.add_argument("--share", type=float, default=0.05, help="of the training images that keep their labels")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--lanes", type=int, default=1, help="runs at once, each on its share of the cores")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/unlabelled"))
    args = parser.parse_args()
    rows = []
    with lanes(args.lanes) as pool:
        for domain in args.domains:
            data = args.out / f"{domain}_{args.share:g}"
            counts = with_few_labels(converted(args.datasets, domain, args.out), args.share, data)
            start = ["--from-scratch"] * (domain in IN_BASE_WEIGHTS)
            ways = dict(plain=start, teacher=[*start, "--unlabelled", data / "unlabelled"])
            jobs = [
                pool.submit(scores, partial(train, flags), "super-mamba_n", data, args.minutes, data / way)
                for way, flags in ways.items()
            ]
            rows.append((domain, counts, jobs))
    title = f"mAP50 / mAP50-95 on val after {args.minutes:g} minutes"
    print_header(title, "Data", "Labelled", "Unlabelled", "Labels alone", "With --unlabelled")
    for domain, counts, jobs in rows:
        print_row(domain, *counts, *(cell([job.result()]) for job in jobs))


if __name__ == "__main__":
    main()
