"""Scoring a checkpoint on a split."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mmengine import Config, ConfigDict
from mmengine.dist import is_main_process

from ..checkpoints.format import FORMAT, read_any_checkpoint
from ..configs import Options, is_classifier, is_oriented, kind, run_config
from ..console import console, tracked
from ..datasets.leaks import dataset_fingerprints, leak_warnings
from ..datasets.profile import DataProfile
from ..devices import choose_device
from ..distributed import processes
from ..engine.fitting import datasets_of, fit_model, fit_pipelines, needs_data, require_own_classes
from ..errors import InputError
from ..evaluation.metrics import BoxMetric
from ..evaluation.results import category_ids_in, to_records
from ..files import relative_names
from ..inference.steering import Steering
from ..labels.outlines import check_oriented_labels
from ..outputs import OutputFolder
from ..slicing.settings import Slicing
from ..visualization.boxes import draw_view, mistake_marks
from ..visualization.plots import plot_report
from ..visualization.saving import DrawingPaths, save_picture
from .evaluate import write_report
from .runs import build_runner, config_split, fit_scoring

_PROTOCOLS = dict(coco="BoxMetric", dota="DotaMetric", points="PointMetric")


def _metric_configs(config: Config) -> list[Any]:
    evaluator = config.test_evaluator
    return list(evaluator) if isinstance(evaluator, list | tuple) else list(evaluator.get("metrics", [evaluator]))


def _set_scoring(config: Config, show_dir: Any, protocol: str | None, **settings: Any) -> None:
    """Give our box metric the options that are its own."""
    changes = {key: value for key, value in settings.items() if value is not None}
    changes |= dict(type=_PROTOCOLS[protocol]) if protocol else {}
    ours = [metric for metric in _metric_configs(config) if kind(metric) in _PROTOCOLS.values()]
    if (changes or show_dir) and not ours:
        subject = "a classifier" if is_classifier(config) else "a test_evaluator with no BoxMetric"
        raise InputError(
            f"{config.filename} has {subject}, so it takes no --metric, --oriented, --max-dets, --score-thr, "
            "--only-classes or --show-dir."
        )
    for metric in ours:
        metric.update(changes)


def _set_loop(config: Config, precision: str | None, tta: bool, steering: Steering) -> None:
    steered = {name: value for name, value in asdict(steering).items() if value is not None and value is not False}
    if kind(config.test_cfg) == "SlicedTestLoop":
        settings = dict(precision=precision, mirror=tta, steering=steered)
        config.test_cfg.update({name: value for name, value in settings.items() if value})
    elif steered:
        raise InputError(f"--{min(steered).replace('_', '-')} needs test_cfg.type=SlicedTestLoop.")
    elif precision or (tta and not ("tta_model" in config and "tta_pipeline" in config)):
        raise InputError(
            "--precision and --tta need test_cfg.type=SlicedTestLoop, or for --tta MMDetection's tta_model."
        )
    elif tta:
        for dataset in datasets_of(config.test_dataloader):
            dataset["pipeline"] = config.tta_pipeline
            dataset.pop("batch_shapes_cfg", None)
        config.model = ConfigDict(**config.tta_model, module=config.model)


def _fit(
    config: Config, source: str | Path, checkpoint: dict, split_name: str | None, bands: Sequence[int] | None
) -> DataProfile | None:
    """Fit the config to the checkpoint and the data. Give the checkpoint's profile, if it says what that is."""
    profile = DataProfile.of(checkpoint) if "classes" in checkpoint else None
    if profile:  # the images' bands are checked against it
        profile = replace(profile, preprocessing=Steering(bands=bands).preprocessing(profile.preprocessing))
    if "config" in checkpoint and is_classifier(checkpoint["config"]) != is_classifier(config):
        raise InputError(f"Of {source} and {config.filename}, one is a classifier and the other a detector.")
    if kind(config.test_cfg) == "SlicedTestLoop":
        config.slicing = asdict(Slicing.of(checkpoint.get("config", {}).get("slicing"), config.get("slicing")))
    if needs_data(config, "test"):
        if profile is None:
            raise InputError(f"{source} does not name its classes. Give a config that names its own label file.")
        fit_scoring(config, "test", config_split(config, split_name or "val"), profile, source)
        fit_model(config, profile)
    elif split_name:
        raise InputError(f"--split needs --data, since {config.filename} names its own label file.")
    elif profile and (checkpoint.get("format") == FORMAT or "profile" in checkpoint["config"]):
        require_own_classes(config.test_dataloader, profile)
        fit_pipelines(config, "test", profile.preprocessing)
        fit_model(config, profile)
    return profile


def _draw_mistakes(metric: BoxMetric, profile: DataProfile, paths: DrawingPaths) -> None:
    detections = metric.detections[metric.detections.scores >= metric.score_thr]
    for index, scene in enumerate(tracked(metric.split.scenes, "Drawing")):
        marks = mistake_marks(detections[detections.images == index], scene, metric.report.classes, metric.protocol)
        picture = draw_view(profile.preprocessing.open(scene.path, scene.partner), marks)
        save_picture(picture, paths.claim(index), paths.out)
    for note in paths.notes():
        console.print(note)


def _write_results(metrics: dict[str, Any], metric: Any, out: OutputFolder) -> None:
    if not isinstance(metric, BoxMetric):
        out.write_json("metrics.json", metrics)
        if hasattr(metric, "report"):
            plot_report(metric.report, out)
        return
    scenes = metric.split.scenes
    names = relative_names([scene.path for scene in scenes])
    images = [dict(image_id=x.id, file_name=name.as_posix()) for x, name in zip(scenes, names, strict=True)]
    classes = metric.report.classes
    records = to_records(metric.detections, images, classes, category_ids_in(metric.split, classes))
    out.write_json("predictions.json", records)
    metric.report.metrics = metrics
    write_report(metric.report, metric.detections, metric.split, metric.protocol, out)


def test(
    config: str | Path | Config,
    checkpoint: str | Path,
    data: str | Path | None = None,
    *,
    split: str | None = None,
    work_dir: str | Path | None = None,
    show_dir: str | Path | None = None,
    out: str | Path | None = None,
    tta: bool = False,
    metric: str | None = None,
    oriented: bool = False,
    max_dets: int | None = None,
    score_thr: float | None = None,
    precision: str | None = None,
    slicing: dict[str, Any] | None = None,
    only_classes: str | Sequence[str] | None = None,
    agnostic: bool = False,
    bands: Sequence[int] | None = None,
    zoom: float | None = None,
    gsd: float | None = None,
    polarity: str | None = None,
    device: str | None = None,
    launcher: str = "none",
    cfg_options: Options | None = None,
) -> dict[str, Any]:
    """Score a checkpoint, write the results into the work folder, and give the scores.

    The arguments are the options of `super-mamba test`.
    """
    steering = Steering(only_classes, agnostic, bands, zoom, gsd, polarity)
    config = run_config(config, cfg_options, data, work_dir=work_dir, device=device, slicing=slicing)
    choose_device(config.get("device"))  # so that a wrong one is refused before the data is checked
    config.setdefault("work_dir", str(Path("work_dirs", Path(config.filename or "run").stem, "test")))
    if any(config.get(f"test_{part}") is None for part in ("dataloader", "evaluator", "cfg")):
        raise InputError(f"{config.filename} needs a test_dataloader, a test_evaluator and a test_cfg.")
    if metric not in (None, *_PROTOCOLS):
        raise InputError(f"The metric is {metric!r}. Choose from {', '.join(_PROTOCOLS)}.")
    with processes(launcher, config.get("device")) as config.launcher:
        stored = read_any_checkpoint(checkpoint)
        scoring: dict[str, Any] = dict(max_detections=max_dets, score_thr=score_thr, oriented=oriented or None)
        if labels := steering.labels(stored.get("classes", ())):
            scoring["only_classes"] = [stored["classes"][label] for label in labels]
        _set_scoring(config, show_dir, metric, **scoring)
        profile = _fit(config, checkpoint, stored, split, bands)
        _set_loop(config, precision, tta, steering)
        config.update(resume=False, fine_tune=None, starts_from_base=False)
        config.get("default_hooks", {}).pop("ema", None)  # a checkpoint's weights are already the averaged ones
        dump = OutputFolder(Path(out).parent).writing(Path(out)) if out and is_main_process() else nullcontext(out)
        with dump as pickle_path:
            if pickle_path:
                dumper = dict(type="mmdet.DumpDetResults", out_file_path=str(pickle_path), collect_device="gpu")
                config.test_evaluator = [*_metric_configs(config), dumper]
            return _run(config, (checkpoint, stored), profile, show_dir)


def _run(config: Config, start: tuple[str | Path, dict], profile: DataProfile | None, show_dir: Any) -> dict[str, Any]:
    runner = build_runner(config, "test", start)
    all_metrics = runner.test_evaluator.metrics
    metric = next((x for x in all_metrics if isinstance(x, BoxMetric)), all_metrics[0])
    if isinstance(metric, BoxMetric) and is_oriented(config) and metric.oriented is None:
        check_oriented_labels(metric.split, needs_angles=True)
    pictures = None
    if show_dir and profile:
        partners = [scene.partner for scene in metric.split.scenes if scene.partner]
        pictures = DrawingPaths([scene.path for scene in metric.split.scenes], OutputFolder(Path(show_dir)), partners)
    with runner.running():
        metrics = runner.test()
    if is_main_process():
        if learned := start[1].get("training_images"):
            images = dataset_fingerprints(runner.test_dataloader.dataset)
            warnings = leak_warnings(images, learned, f"are among those that {start[0]} was trained on")
            metrics["notes"] = metrics.get("notes", []) + warnings
        _write_results(metrics, metric, OutputFolder(Path(config.work_dir)))
        if pictures and profile:
            _draw_mistakes(metric, profile, pictures)
        console.print(f"Wrote the results to {config.work_dir}" + f", and pictures to {show_dir}" * bool(pictures))
    return metrics


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would run it wherever it is imported
