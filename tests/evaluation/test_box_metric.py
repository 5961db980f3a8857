import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from super_mamba.evaluation.box_metric import BoxMetric


def instances(xywh, labels, **more):
    xywh = torch.tensor(np.array(xywh)).view(-1, 4).double()
    return dict(bboxes=torch.cat([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], 1), labels=torch.tensor(labels), **more)


def score(samples):
    metric = BoxMetric()
    metric.dataset_meta = dict(classes=["a", "b", "unseen"])
    metric.process(None, samples)
    return metric.evaluate(len(samples))


@pytest.mark.parametrize("seed", range(3))
def test_equals_pycocotools(seed):
    random, samples, truths, results = np.random.default_rng(seed), [], [], []
    for image in range(8):
        boxes, labels = random.uniform([0, 0, 5, 5], [200, 200, 40, 40], (12, 4)), random.integers(2, size=12)
        picks = random.integers(12, size=25)
        found, scores = boxes[picks] + random.normal(0, 1.2, (25, 4)), random.random(25)
        samples.append(
            dict(
                gt_instances=instances(boxes[:10], labels[:10]),
                ignored_instances=instances(boxes[10:], labels[10:]),
                pred_instances=instances(found, labels[picks], scores=torch.tensor(scores)),
            )
        )
        for n, (box, label) in enumerate(zip(boxes.tolist(), labels.tolist(), strict=True)):
            truths.append(
                dict(id=len(truths) + 1, image_id=image, category_id=label, bbox=box, area=1, iscrowd=n >= 10)
            )
        for box, label, value in zip(found.tolist(), labels[picks].tolist(), scores, strict=True):
            results.append(dict(image_id=image, category_id=label, bbox=box, score=value))
    coco = COCO()
    coco.dataset = dict(
        info={}, images=[dict(id=n) for n in range(8)], categories=[dict(id=n) for n in range(3)], annotations=truths
    )
    coco.createIndex()
    reference = COCOeval(coco, coco.loadRes(results), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    metrics = score(samples)
    assert [metrics[name] for name in ("mAP", "mAP50", "mAP75")] == pytest.approx(reference.stats[:3])
    assert "AP/unseen" not in metrics


@pytest.mark.parametrize(("found", "expected"), [(2000, 1), (0, 0)])
def test_no_cap_on_detections(found, expected):
    boxes = [[10 * (n % 50), 10 * (n // 50), 8, 8] for n in range(2000)]
    sample = dict(
        gt_instances=instances(boxes, [0] * 2000),
        ignored_instances=instances([], []),
        pred_instances=instances(boxes[:found], [0] * found, scores=torch.ones(found)),
    )
    assert score([sample])["mAP"] == pytest.approx(expected)
