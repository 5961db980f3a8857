"""MMDetection's parts work in our configs, and ours in MMEngine's own runner."""

import json
import pickle
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

import super_mamba
from commands import command, error_of, quick_train
from super_mamba.configs import load_config
from super_mamba.datasets.synthetic import write_dataset
from super_mamba.errors import InputError

SMALL = {"train_dataloader.batch_size": 4, "train_dataloader.dataset.pipeline.2.size": 64}
heard = []


@HOOKS.register_module()
class ListeningHook(Hook):
    def before_train_epoch(self, runner):
        heard.append("epoch")

    def before_train_iter(self, runner, **_):
        heard.append(runner.optim_wrapper.get_lr()["lr"][0])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """An epoch is two batches of four."""
    write_dataset(folder := tmp_path_factory.mktemp("few"), {"train": 8, "val": 2})
    return folder


def train(data, folder, changes, **options):
    heard.clear()
    changes = SMALL | dict(custom_hooks=[dict(type="ListeningHook")]) | changes
    return super_mamba.train("super-mamba_n", data, work_dir=folder, cfg_options=changes, **options)


STEPS = [
    dict(type="LinearLR", start_factor=0.5, by_epoch=False, end=2),
    dict(type="MultiStepLR", by_epoch=True, milestones=[1, 2], gamma=0.1),
]


@pytest.mark.parametrize("loop", [{}, dict(train_cfg=dict(_delete_=True, by_epoch=True, max_epochs=9))])
@pytest.mark.slow
def test_stock_schedulers_set_the_rate_and_resume(data, tmp_path, loop):
    changes = loop | {"param_scheduler": STEPS, "optim_wrapper.optimizer.lr": 0.01}
    train(data, tmp_path, changes, epochs=2)
    assert heard == pytest.approx(["epoch", 5e-3, 1e-2, "epoch", 1e-3, 1e-3])
    train(data, tmp_path, changes, epochs=3, resume=True)
    assert heard == pytest.approx(["epoch", 1e-4, 1e-4])


COCO = dict(type="CocoDataset", pipeline=[dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")])
PACKED = [dict(type="Mosaic", img_scale=(64, 64)), dict(type="PackDetInputs")]
RETINA = dict(
    _delete_=True,
    type="RetinaHead",
    num_classes=2,
    in_channels=64,
    feat_channels=16,
    anchor_generator=dict(type="AnchorGenerator", scales=[2], ratios=[1], strides=[8, 16, 32]),
)
MAX_IOU = dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4)
PARTS = {
    "mosaics": {
        "train_dataloader.dataset": dict(_delete_=True, type="MultiImageMixDataset", dataset=COCO, pipeline=PACKED)
    },
    "repeats": {
        "train_dataloader.dataset": dict(
            _delete_=True,
            type="RepeatDataset",
            times=1,
            dataset=dict(COCO, pipeline=[*COCO["pipeline"], dict(type="CropAroundObject", size=64)]),
        ),
        "train_dataloader.batch_sampler": dict(type="AspectRatioBatchSampler"),
    },
    "iterations": {
        "train_cfg": dict(_delete_=True, type="IterBasedTrainLoop", max_iters=3, val_interval=3),
        "train_dataloader.sampler": dict(_delete_=True, type="InfiniteSampler"),
    },
    "metrics": {"val_evaluator": [dict(type="VOCMetric"), dict(type="CocoMetric")], "model.test_cfg.max_per_img": 9},
    "head": {
        "model.bbox_head": RETINA,
        "model.train_cfg": dict(_delete_=True, assigner=MAX_IOU, allowed_border=-1, pos_weight=-1),
    },
    "hooks": {
        "default_hooks.logger": dict(type="LoggerHook", interval=1),
        "default_hooks.visualization": dict(type="DetVisualizationHook", draw=True, interval=1),
        "visualizer": dict(type="DetLocalVisualizer", name="stock", vis_backends=[dict(type="LocalVisBackend")]),
        "custom_hooks": [dict(type="NumClassCheckHook"), dict(type="EMAHook"), dict(type="ListeningHook")],
    },
    "plateau": {"param_scheduler": [dict(type="ReduceOnPlateauLR", monitor="mAP", rule="greater")]},
    "no validation": dict(val_cfg=None, val_dataloader=None, val_evaluator=None),
}


@pytest.mark.parametrize("name", PARTS)
def test_stock_parts_train_weights_that_predict(data, tmp_path, name):
    changes = dict(PARTS[name])
    small = {key: x for key, x in SMALL.items() if "train_dataloader.dataset" not in changes or "dataset" not in key}
    heard.clear()
    changes = small | dict(custom_hooks=[dict(type="ListeningHook")]) | changes
    super_mamba.train(
        "super-mamba_n", data, work_dir=tmp_path, cfg_options=changes, epochs=name != "iterations" or None
    )
    assert len([rate for rate in heard if rate != "epoch"]) == (3 if name == "iterations" else 2)
    detector = super_mamba.Detector(tmp_path / "best.pth", score_thr=0)
    assert detector.preprocessing.bgr == (name in ("mosaics", "repeats"))
    assert len(detector(data / "images/val_0000.png")[0].pred_instances)


def test_mmengines_own_runner_trains_resumes_and_keeps_earlier_weights(data, tmp_path):
    def run(epochs, resume):
        files = {f"{x}_dataloader.dataset.ann_file": str(data / f"{x}.json") for x in ("train", "val")}
        changes = files | {"val_evaluator.ann_file": str(data / "val.json"), "train_cfg.max_epochs": epochs}
        changes |= {"model.bbox_head.head_module.num_classes": 2, "custom_hooks": [dict(type="ListeningHook")]}
        heard.clear()
        Runner.from_cfg(
            load_config("super-mamba_n", SMALL | changes | dict(work_dir=str(tmp_path), resume=resume))
        ).train()
        return len(heard)

    assert (run(1, False), run(3, True)) == (3, 6)
    assert super_mamba.Detector(tmp_path / "best.pth").classes == ["person", "car"]
    with pytest.raises(InputError, match="earlier run's weights"):
        run(1, False)


def test_the_example_config_trains_resumes_tests_and_predicts(data, tmp_path):
    sizes = [f"{x}_dataloader.dataset.pipeline.{n}.scale=(96,96)" for x, n in (("train", 2), ("val", 1), ("test", 1))]
    words = "--data", data, "--work-dir", tmp_path, "--cfg-options", *sizes, "model.test_cfg.score_thr=0"
    assert command("train", "super-mamba_n_stock-data", *words, "--epochs", 1) == 0
    assert command("train", "super-mamba_n_stock-data", *words, "--epochs", 1) == 1
    assert command("train", "super-mamba_n_stock-data", *words, "--epochs", 2, "--resume") == 0
    out = "--out", tmp_path / "found.pkl"
    assert command("test", "super-mamba_n_stock-data", tmp_path / "epoch_2.pth", *words, *out) == 0
    assert "coco/bbox_mAP" in json.loads((tmp_path / "metrics.json").read_text())
    theirs = pickle.loads((tmp_path / "found.pkl").read_bytes())[0]["pred_instances"]
    (ours,) = super_mamba.Detector(tmp_path / "epoch_2.pth", score_thr=0, precision="fp32")(
        data / "images/val_0000.png"
    )
    torch.testing.assert_close(ours.pred_instances.scores[0], theirs["scores"][0], rtol=0.1, atol=0)


def test_a_whole_stock_config_takes_data(data, tmp_path):
    config = Path(find_spec("mmdet").origin).parent / ".mim/configs/retinanet/retinanet_r18_fpn_1x_coco.py"
    changes = {"model.backbone.init_cfg": None, "model.test_cfg.score_thr": 0}
    for stage, step in ("train", 2), ("val", 1), ("test", 1):
        loader = f"{stage}_dataloader"
        changes |= {f"{loader}.dataset.pipeline.{step}.scale": (96, 64), f"{loader}.num_workers": 0}
        changes[f"{loader}.persistent_workers"] = False
    assert "coco/bbox_mAP" in super_mamba.train(config, data, work_dir=tmp_path, epochs=1, cfg_options=changes)
    assert "coco/bbox_mAP" in super_mamba.test(
        config, tmp_path / "epoch_1.pth", data, work_dir=tmp_path, cfg_options=changes
    )
    detector = super_mamba.Detector(tmp_path / "epoch_1.pth", score_thr=0)
    assert (detector.classes, detector.preprocessing.scale_for(384, 320)) == (["person", "car"], 0.2)
    assert len(detector(data / "images/val_0000.png")[0].pred_instances)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return getattr, (self.path, "touch")


def test_a_file_of_mmengines_runs_nothing(trained, data, tmp_path, capsys):
    touch = f"open({str(tmp_path / 'mark')!r}, 'w')"
    last = torch.load(trained / "last.pth")
    meta = dict(epoch=0, iter=0, config=touch, cfg=f"{touch}\nmodel = dict(type={touch})")
    theirs = {key: last[key] for key in ("state_dict", "optimizer")} | dict(meta=meta)
    torch.save(theirs, tmp_path / "epoch_1.pth")
    assert quick_train(data, tmp_path / "run", "--resume", tmp_path / "epoch_1.pth", "--epochs", 1) == 0
    torch.save(theirs | dict(extra=Touches(tmp_path / "mark")), tmp_path / "epoch_2.pth")
    for name in "epoch_1.pth", "epoch_2.pth":
        capsys.readouterr()
        assert name in error_of(command("predict", tmp_path / name, data, "--out", tmp_path), capsys)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    ("changes", "options", "named"),
    [
        ({"model.test_cfg.nms.type": "soft_nms"}, {}, "soft_nms"),
        ({"model.test_cfg.nms.split_thr": 9}, {}, "split_thr"),
        ({"train_cfg.val_intervall": 9}, {}, "val_intervall"),
        ({"custom_hooks": [dict(type="NoSuchHook")]}, {}, "NoSuchHook"),
        ({"val_cfg.type": "ValLoop", "slicing.size": 64}, {}, "slicing needs"),
        (dict(train_cfg=dict(_delete_=True, by_epoch=True, max_epochs=1)), dict(max_time=1), "--max-time"),
        (dict(param_scheduler=[dict(type="CosineAnnealingLR")]), dict(max_time=1), "CosineAnnealingLR"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused_before_the_first_step(data, tmp_path, changes, options, named):
    with pytest.raises(InputError, match=named):
        train(data, tmp_path, changes, **options)
    assert heard == []


def test_test_takes_nms_settings_and_mirror_images(trained, scenes, tmp_path):
    def tested(**options):
        metrics = super_mamba.test("super-mamba_n", trained / "best.pth", scenes, work_dir=tmp_path, **options)
        return metrics, json.loads((tmp_path / "predictions.json").read_text())

    assert tested(tta=True)[0]["mAP50"] > 0.7
    _, plain = tested()
    assert len(tested(cfg_options={"model.test_cfg.nms.class_agnostic": True})[1]) < len(plain)
    metrics, _ = tested(cfg_options={"model.test_cfg.min_bbox_size": 13})
    assert metrics["AP50/person"] < 0.3 < metrics["AP50/car"]
