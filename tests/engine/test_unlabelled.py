"""Learning from images that have no labels."""

import shutil
import signal

import numpy as np
import pytest
import torch
from PIL import Image

from commands import assert_same_run, command, error_of, quick_train, slow
from super_mamba.datasets.dataset import Draw, LabelledImages
from super_mamba.engine.hooks import ProgressHook
from super_mamba.engine.teacher import TeacherHook
from super_mamba.files import fingerprint
from super_mamba.labels.coco_file import read_split, write_split
from super_mamba.labels.scenes import Scene
from super_mamba.structures import Instances


@pytest.fixture(scope="module")
def few(scenes, tmp_path_factory):
    """16 labelled images, and a folder with four others, images of every split, and a damaged file."""
    folder = tmp_path_factory.mktemp("few")
    train = read_split(scenes / "train.json").scenes
    val = read_split(scenes / "val.json").scenes
    for name, own in dict(train=train[:16], val=val[:2], test=val[2:4]).items():
        write_split(folder / f"{name}.json", own, ["person", "car"])
    (folder / "pool").mkdir()
    for scene in *train[15:20], val[0]:
        shutil.copy(scene.path, folder / "pool")
    shutil.copy(val[2].path, folder / "pool/renamed.png")
    Image.open(val[1].path).resize((300, 250)).save(folder / "pool/smaller.jpg")
    (folder / "pool/damaged.png").write_text("no image")
    return folder


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's sums come in no fixed order")
@pytest.mark.parametrize("workers", [1, *slow(0)])
def test_it_learns_from_the_unlabelled_alone_and_resumes_bit_for_bit(few, trained, tmp_path, monkeypatch, workers):
    words = (
        f"train_dataloader.num_workers={workers}",
        "teacher.sure=0.3",
        "--fine-tune",
        trained / "best.pth",
        "--epochs",
        4,
    )
    assert quick_train(few, tmp_path / "whole", *words, "--unlabelled", few / "pool") == 0
    last = torch.load(tmp_path / "whole/last.pth")
    assert list(last["teacher"]["labels"]) == [f"train_00{number}.png" for number in range(16, 20)]
    assert fingerprint(few / "pool/renamed.png") not in last["training_images"]
    assert "teacher" not in torch.load(tmp_path / "whole/best.pth")
    with monkeypatch.context() as patch:
        patch.setattr(
            ProgressHook, "before_train_iter", lambda _, runner, **__: runner.iter == 4 and signal.raise_signal(15)
        )
        assert quick_train(few, tmp_path / "parts", *words, "--unlabelled", few / "pool") == 143
    assert command("train", "super-mamba_n", "--work-dir", tmp_path / "parts", "--resume") == 0
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    if not workers:
        assert quick_train(few, tmp_path / "plain", words[0], *words[2:]) == 0
        with pytest.raises(AssertionError):
            assert_same_run(tmp_path / "whole", tmp_path / "plain")


def test_what_the_teacher_is_unsure_of_is_an_ignored_region_in_the_crops(few):
    boxes = [[10, 10, 30, 30], [11, 10, 30, 30], [50, 10, 70, 30]]
    labels = TeacherHook("", sure=0.5)._as_labels(Instances.of(boxes, [0, 1, 1], scores=[0.9, 0.6, 0.3]))
    crop = dict(type="CropAroundObject", size=384, zoom=(1, 1), flip=0)
    pipeline = [dict(type="LoadImage", bands=1), dict(type="LoadAnnotations", box_type=None), crop]
    dataset = LabelledImages(str(few / "train.json"), pipeline=pipeline)
    dataset.set_pseudo_labels([(read_split(few / "val.json").scenes[0], labels)], share=0.5)
    samples = [sample for seed in range(40) if "val_" in (sample := dataset[Draw(0, seed)])["img_path"]]
    assert 10 < len(samples) < 30
    for sample in samples:
        assert sample["gt_ignore_flags"].tolist() == [False, True, True]
        np.testing.assert_allclose(sample["gt_bboxes"][:, 0], [10, 11, 50])


def test_a_class_has_a_quota_by_its_labelled_density():
    hook = TeacherHook("", sure=0.5, quota=0.5)
    hook._scenes = dict.fromkeys("ab", Scene(None, 100, 100))
    hook._densities = np.array([2, 50]) / 100**2  # so two images may give two objects of the first class
    boxes = [[x, 0, x + 5, 5] for x in (0, 10, 20)]
    scores = dict(a=[0.9, 0.8, 0.55], b=[0.85, 0.6, 0.4])
    labels = hook._within_quota({x: hook._as_labels(Instances.of(boxes, [0, 0, 1], scores=scores[x])) for x in "ab"})
    assert [labels[x].ignored.tolist() for x in "ab"] == [[False, True, False], [False, True, True]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--unlabelled", "absent"], "absent is not a folder"),
        (["teacher.sure=0.5"], "need --unlabelled"),
        (["teacher.sure=5", "--unlabelled", "."], "between 0 and 1"),
        (["default_hooks.ema=None", "--unlabelled", "."], "needs an EMAHook"),
        (["--unlabelled", "."], "has no unlabelled images"),
    ],
)
def test_what_cannot_be_honoured_is_refused(few, tmp_path, monkeypatch, capsys, words, message):
    (tmp_path / "pool").mkdir()
    monkeypatch.chdir(tmp_path / "pool")
    shutil.copy(few / "pool/renamed.png", ".")
    assert message in error_of(quick_train(few, tmp_path / "run", *words), capsys)
