"""The SOAR encoder as a classifier, from training to starting a detector."""

import json

import numpy as np
import pytest
import torch

from commands import command, error_of
from super_mamba.datasets.objects import CropObject, stack_objects
from super_mamba.evaluation.classification import score_classes

SMALL_ENCODER = ["model.backbone.width=32", "model.backbone.depth=1"]
SMALL_CROPS = [f"{stage}_dataloader.dataset.pipeline.1.size=32" for stage in ("train", "val", "test")]


@pytest.fixture(scope="module")
def classifier(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    options = ["--cfg-options", *SMALL_ENCODER, *SMALL_CROPS, "optim_wrapper.optimizer.lr=5e-3"]
    assert command("train", "vim_t_classifier", "--data", scenes, "--work-dir", folder, "--epochs", 25, *options) == 0
    return folder / "best.pth"


def test_it_learns_and_reports_the_papers_scores(classifier, scenes, tmp_path, capsys):
    words = ["--data", scenes, "--work-dir", tmp_path, "--cfg-options", *SMALL_ENCODER, *SMALL_CROPS]
    assert command("test", "vim_t_classifier", classifier, *words) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert min(metrics[key] for key in ("precision", "recall", "f1", "accuracy", "iou", "kappa")) > 0.8
    assert "kappa" in capsys.readouterr().out
    assert (tmp_path / "curves/confusion.png").is_file()


def start_detector(classifier, scenes, folder, config, *options):
    options = [f"load_from={classifier}", "optim_wrapper.optimizer.lr=0", "train_dataloader.batch_size=2", *options]
    return command(
        "train", config, "--data", scenes, "--work-dir", folder, "--max-time", 1e-4, "--cfg-options", *options
    )


@pytest.mark.parametrize("fine_tuned", [False, True])
def test_its_encoder_starts_a_detector(classifier, scenes, tmp_path, fine_tuned):
    route = ["load_from=None", "--fine-tune", classifier] * fine_tuned
    assert start_detector(classifier, scenes, tmp_path, "vim_t", *SMALL_ENCODER, *route) == 0

    def part(path, prefix):
        return {k.removeprefix(prefix): x for k, x in torch.load(path)["state_dict"].items() if k.startswith(prefix)}

    encoder = part(classifier, "backbone.")
    assert "positions" in encoder
    torch.testing.assert_close(part(tmp_path / "best.pth", "backbone.encoder."), encoder)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("vim_t", "holds another model"),
        ("vim_t model.backbone.width=32 model.backbone.depth=2", "layers.1"),
        ("yolov9_t", "holds a classifier"),
    ],
)
def test_weights_that_do_not_fit_are_an_error(classifier, scenes, tmp_path, capsys, words, message):
    assert message in error_of(start_detector(classifier, scenes, tmp_path, *words.split()), capsys)


def test_scores_of_a_worked_case():
    metrics = score_classes(np.array([[20, 5, 0], [10, 15, 0], [0, 0, 0]]), ["a", "b", "absent"])
    expected = dict(accuracy=0.7, kappa=0.4, precision=(2 / 3 + 3 / 4) / 2, recall=0.7, iou=(20 / 35 + 15 / 30) / 2)
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)
    assert (metrics["f1/a"], metrics["f1/absent"]) == (pytest.approx(40 / 55), None)


@pytest.mark.parametrize("seed", range(5))
def test_a_crop_holds_its_whole_object(seed):
    image = np.zeros((100, 100, 5), np.uint8)
    image[40:50, 30:50] = 255
    np.random.seed(seed)
    sample = dict(img=image, instances=[dict(bbox=(30, 40, 50, 50), bbox_label=1)])
    crop = CropObject(80, (2, 2), shift=1, flip=0.5)(sample)["img"]
    assert crop.sum((0, 1)) / 255 == pytest.approx([40 * 20] * 5, rel=0.02)


@pytest.mark.parametrize("mixer", ["mixup", "cutmix"])
def test_mixed_labels_follow_the_pixels(mixer):
    crops = [dict(img=np.full((40, 40, 1), k, np.uint8), label=k, class_weights=[1, 1]) for k in (0, 1)]
    np.random.seed(1)
    batch = stack_objects(crops, **{mixer: 5.0})
    shares = batch["data_samples"]["labels"][:, 1]
    torch.testing.assert_close(batch["inputs"].mean((1, 2, 3)), shares)
    assert 0 < shares[0] < 1
