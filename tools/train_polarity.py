"""Train the network that tells black-hot frames from white-hot ones, and write it into the package."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from super_mamba.datasets.jitter import ThermalJitter
from super_mamba.labels.coco_file import listed_scenes
from super_mamba.media.polarity import FEATURES, SPOTS_BY_LEVEL, distinct_spots, vote
from super_mamba.media.preprocessing import Preprocessing
from super_mamba.weights import POLARITY_WEIGHTS

WIDTH = 64
VIEWS_A_FRAME = 12
BATCH_SIZE = 32
STEPS = 16_000


def random_view(frame):
    """Give a part of a white-hot frame, as another camera might show it."""
    zoom = np.exp(np.random.uniform(np.log(0.7), np.log(1.8)))
    frame = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    sides = np.minimum(np.random.randint(320, 800, 2), frame.shape)
    top, left = np.random.randint(frame.shape - sides + 1)
    view = np.rot90(frame[top : top + sides[0], left : left + sides[1]], np.random.randint(4))
    noise = np.random.exponential(1.5) * torch.randn(view.shape).numpy()
    view = cv2.add(view.copy(), noise, dtype=cv2.CV_8U)
    return ThermalJitter(black_hot=0, palette=0, stretch=0.25, faint=0.2)(dict(img=view))["img"][..., 0]


def examples(paths):
    """Give the views' features and signs. Where a view has too few spots, the rest have no sign, and so no vote."""
    features = torch.zeros(len(paths) * VIEWS_A_FRAME, sum(SPOTS_BY_LEVEL), FEATURES, dtype=torch.float16)
    signs = torch.zeros(features.shape[:2])
    frames = (Preprocessing(bands=1).read(path)[..., 0] for path in paths)
    for index, view in enumerate(random_view(frame) for frame in frames for _ in range(VIEWS_A_FRAME)):
        own_features, own_signs = map(torch.from_numpy, distinct_spots(view))
        features[index, : len(own_signs)] = own_features
        signs[index, : len(own_signs)] = own_signs
    return features, signs


def train(features, signs):
    weights = dict(
        first=torch.randn(FEATURES, WIDTH) / FEATURES**0.5,
        first_bias=torch.zeros(WIDTH),
        second=torch.randn(WIDTH, WIDTH) / WIDTH**0.5,
        second_bias=torch.zeros(WIDTH),
        last=torch.zeros(WIDTH),
    )
    optimizer = torch.optim.AdamW([x.requires_grad_() for x in weights.values()], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, STEPS)
    for batch in torch.randint(len(features), (STEPS, BATCH_SIZE)):
        # Every view is white-hot. Its negative would teach the same, since it gets the opposite sum.
        log_odds = vote(features[batch].float(), signs[batch], weights, torch.einsum)
        optimizer.zero_grad()
        F.softplus(-log_odds).mean().backward()
        optimizer.step()
        schedule.step()
    return {name: x.detach().half().numpy() for name, x in weights.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, nargs="+", help="white-hot splits, such as data/hit-uav/train.json")
    args = parser.parse_args()
    np.random.seed(0)
    torch.manual_seed(0)
    paths = [scene.path for file in args.labels for scene in listed_scenes(file)]
    np.savez(POLARITY_WEIGHTS, **train(*examples(paths)))
