"""`super-mamba train`, with two more parts for configs, by which earlier weights teach new ones.

The teacher sees each crop as it was recorded, and the student sees it changed. The student learns to make the teacher's
feature maps all the same. That takes far fewer steps than learning from the boxes alone.
"""

import sys

import numpy as np
import torch
from torch.nn import functional as F

from super_mamba.checkpoints.format import read_checkpoint
from super_mamba.checkpoints.stored_model import build_stored_model
from super_mamba.cli import main
from super_mamba.engine.runner import bare_model
from super_mamba.inference.folding import folded

# isort: split
from mmdet.registry import HOOKS, TRANSFORMS
from mmengine.dataset import Compose
from mmengine.hooks import Hook


@TRANSFORMS.register_module()
class WithOriginal:
    """Apply `transforms`, which must move no pixel, and add the unchanged grey image as a last band."""

    def __init__(self, transforms):
        self.transforms = Compose(transforms)

    def __call__(self, results):
        changed = self.transforms(results)
        return changed | dict(img=np.dstack([changed["img"], results["img"][..., :1]]))


def features_by_quarter(model, mosaics):
    """Give the maps of mosaics of four, with each quarter seen alone. So a seam is taught as a frame's edge."""
    quarters = torch.cat([quarter for half in mosaics.chunk(2, 2) for quarter in half.chunk(2, 3)])
    maps = model.extract_feat(quarters.contiguous(memory_format=torch.channels_last))
    return [torch.cat([torch.cat(half.chunk(2), 3) for half in level.chunk(2)], 2) for level in maps]


@HOOKS.register_module()
class DistillationHook(Hook):
    """Add the squared error between the student's and the teacher's necks to the loss. Every crop must be a mosaic.

    Args:
        teacher: A checkpoint that takes one band, and whose neck has the student's widths.
        weight: Of the error, which is measured against the variance of the teacher's maps.
    """

    def __init__(self, teacher, weight):
        self.teacher = folded(build_stored_model(read_checkpoint(teacher), teacher))
        self.weight = weight

    def before_train(self, runner):
        student = bare_model(runner)
        self.teacher.to(next(student.parameters()).device)

        def loss(images, labels):
            targets = features_by_quarter(self.teacher, images[:, -1:])
            maps = student.extract_feat(images[:, :-1].contiguous(memory_format=torch.channels_last))
            errors = [F.mse_loss(x, y) / y.var((0, 2, 3)).mean() for x, y in zip(maps, targets, strict=True)]
            # The head's losses are sums over the batch.
            distillation = self.weight * len(images) * torch.stack(errors).mean()
            return student.bbox_head.loss(maps, labels) | dict(loss_distillation=distillation)

        student.loss = loss


if __name__ == "__main__":
    sys.argv.insert(1, "train")
    sys.exit(main())
