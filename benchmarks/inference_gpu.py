"""Prediction on a GPU beside Ultralytics' YOLO26 on PyTorch, on frames of 640x512. Needs the extra [bench].

    python benchmarks/inference_gpu.py path/to/frames/*.jpg

Apart from the shipped weights, the models of both tools are untrained, and so find nothing.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import torch
from mmengine import MMLogger

from contestants import CLASSES, SHIPPED, checkpoint_of, in_turn
from peers import ultralytics_model
from super_mamba import Detector
from workloads import median_times, print_header, print_row

PAIRS = {SHIPPED: "yolo26n", "super-mamba_n": "yolo26n", "super-mamba_s": "yolo26s"}
# Ultralytics' half precision is fp16.
PRECISIONS = {"bf16": dict(quantize=16), "fp32": dict()}


def compare(checkpoint, peer_name, precision, sources):
    ours = Detector(checkpoint, "cuda", precision=precision)
    peer = ultralytics_model(peer_name, CLASSES)
    jobs = dict(
        ours=in_turn(ours, sources),
        theirs=in_turn(lambda source: peer(source, device=0, **PRECISIONS[precision])[0].boxes.cpu(), sources),
    )
    for _ in range(5):
        for job in jobs.values():
            job()
    ours_ms, theirs_ms = median_times(jobs, 3, 0.1, torch.cuda.synchronize).values()
    return f"{ours_ms:.2f} / {theirs_ms:.2f} = {theirs_ms / ours_ms:.1f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frames", nargs="+")
    files = parser.parse_args().frames[:50]
    arrays = [cv2.imread(file) for file in files]
    MMLogger.get_instance("benchmark", log_level="ERROR")
    title = f"One frame to boxes on {torch.cuda.get_device_name()}, ms, as ours / theirs"
    print_header(title, "Models", "Precision", "From a file", "From an array")
    with tempfile.TemporaryDirectory() as folder:
        for name, peer_name in PAIRS.items():
            checkpoint = checkpoint_of(name, Path(folder))
            for precision in PRECISIONS:
                cells = (compare(checkpoint, peer_name, precision, sources) for sources in (files, arrays))
                print_row(f"{name}, {peer_name}", precision, *cells)


if __name__ == "__main__":
    main()
