"""Train configs on five kinds of data with default settings, and print one table of their scores on val.

    python benchmarks/domains.py path/to/datasets
    python benchmarks/domains.py path/to/datasets --models super-mamba_n yolov8_n --from-scratch --seeds 2

The folder holds hit-uav/, sirst/, nwpu/, ssdd/ and halmstad/; docs/results.md has their layouts. A model is a config
with any settings after it. HIT-UAV and Halmstad are always trained from scratch, since the base weights learned from
them. Finished runs are kept in --out, and are not run again.
"""

import argparse
import itertools
from pathlib import Path
from statistics import mean

from runs import lanes, run_by_default, run_folder, run_from_scratch, scores, super_mamba
from super_mamba.apis.evaluate import evaluate
from workloads import print_header, print_row

# Each folder's format, and any options of `convert`.
DOMAINS = {
    "hit-uav": ["hit-uav"],
    "sirst": ["masks", "--modality", "ir"],
    "nwpu": ["coco"],
    "ssdd": ["voc"],
    "halmstad": ["csv", "--every", "10"],
}
IN_BASE_WEIGHTS = "hit-uav", "halmstad"
WITH_POINT_TARGETS = "sirst"


def converted(datasets, domain, out):
    data = out / "data" / domain
    if not (data / "val.json").is_file():
        data.mkdir(parents=True, exist_ok=True)
        format_name, *options = DOMAINS[domain]
        super_mamba("convert", format_name, datasets / domain, data, *options, log=data / "console.txt")
    return data


def measure(model, domain, data, args):
    from_scratch = args.from_scratch or domain in IN_BASE_WEIGHTS
    out = args.out / domain / ("from-scratch" if from_scratch else "default")
    metrics = scores(run_from_scratch if from_scratch else run_by_default, model, data, args.minutes, out)
    if domain == WITH_POINT_TARGETS:
        metrics |= evaluate(data / "val.json", run_folder(model, args.minutes, out) / "predictions.json", "points")
    return metrics


def cell(runs):
    return " / ".join(f"{100 * mean(metrics[key] for metrics in runs):.1f}" for key in ("mAP50", "mAP"))


def points_cell(runs):
    if not runs:
        return ""
    return f"{100 * mean(x['pd'] for x in runs):.1f}; {mean(x['false_alarms_per_image'] for x in runs):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--models", nargs="+", default=["super-mamba_n"])
    parser.add_argument("--domains", nargs="+", choices=DOMAINS, default=list(DOMAINS))
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--seeds", type=int, default=1, help="runs of each, whose mean is shown")
    parser.add_argument("--from-scratch", action="store_true")
    parser.add_argument("--lanes", type=int, default=1, help="runs at once, each on its share of the cores")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/domains"))
    args = parser.parse_args()
    data = {domain: converted(args.datasets, domain, args.out) for domain in args.domains}
    jobs = {key: [] for key in itertools.product(args.domains, args.models)}
    with lanes(args.lanes) as pool:
        for seed, (domain, model) in itertools.product(range(args.seeds), jobs):
            seeded = f"{model} randomness.seed={seed}"
            jobs[domain, model].append(pool.submit(measure, seeded, domain, data[domain], args))
        results = {key: [job.result() for job in own] for key, own in jobs.items()}

    title = f"mAP50 / mAP50-95 on val after {args.minutes:g} minutes"
    print_header(title, "Model", *args.domains, "Mean", f"{WITH_POINT_TARGETS}: Pd; false alarms an image")
    for model in args.models:
        runs = [results[domain, model] for domain in args.domains]
        points = points_cell(results.get((WITH_POINT_TARGETS, model)))
        print_row(model, *map(cell, runs), cell([metrics for own in runs for metrics in own]), points)


if __name__ == "__main__":
    main()
