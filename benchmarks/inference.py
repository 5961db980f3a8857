"""Inference on a CPU beside Ultralytics' models on their fastest runtimes. Needs the extras [bench] and [onnx].

    python benchmarks/inference.py data/hit-uav
    python benchmarks/inference.py data/hit-uav --avx2    # every party held to AVX2

Frames are 640x512. Apart from the shipped weights, the models of both tools are untrained, and so find nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import matplotlib
import onnxruntime
import openvino
import torch
from mmengine import MMLogger

from contestants import SHIPPED, checkpoint_of, in_turn
from peers import YOLO, their_files
from super_mamba import Detector
from super_mamba.apis.export import export
from super_mamba.labels.coco_file import read_split
from super_mamba.media.preprocessing import Preprocessing
from super_mamba.memory import keep_freed_memory
from super_mamba.ops.cpu.simd import target_has
from workloads import median_times, print_header, print_row

PAIRS = [("super-mamba_n", "yolo26n"), ("super-mamba_n", "yolov8n"), (SHIPPED, "yolo26n"), ("super-mamba_s", "yolo26s")]
WIDTH, HEIGHT = 640, 512
ROUNDS = 5
SECONDS_A_TURN = 0.3
PRECISIONS = {"fp32": "f32"} | ({"bf16": "bf16"} if target_has("avx512bf16") else {})  # with OpenVINO's names
# ONNX Runtime has no such setting, so its rows are left out under these.
ONLY_AVX2 = dict(
    NUMBA_CPU_NAME="haswell",
    NUMBA_CPU_FEATURES="+avx,+avx2,+fma",
    ONEDNN_MAX_CPU_ISA="AVX2",
    ATEN_CPU_CAPABILITY="avx2",
)


def ratio(ours, theirs):
    ours, theirs = median_times(dict(ours=ours, theirs=theirs), ROUNDS, SECONDS_A_TURN).values()
    return f"{ours:.1f} / {theirs:.1f} = {theirs / ours:.2f}x"


def on_openvino(path, precision):
    settings = dict(INFERENCE_PRECISION_HINT=PRECISIONS[precision], INFERENCE_NUM_THREADS=torch.get_num_threads())
    return openvino.compile_model(path, "CPU", settings)


def on_onnx_runtime(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it takes the others' time
    session = onnxruntime.InferenceSession(path, options)
    return lambda images: session.run(None, dict(images=images))


def their_predict(folder, precision, first_file):
    """Ultralytics' own `predict` on OpenVINO. It has no option for the precision, so its network is replaced."""
    model = YOLO(folder, "detect")
    model.predict(first_file, imgsz=(HEIGHT, WIDTH))
    backend = model.predictor.model.backend
    assert hasattr(backend, "ov_compiled_model")
    backend.ov_compiled_model = on_openvino(next(folder.glob("*.xml")), precision)
    return partial(model.predict, imgsz=(HEIGHT, WIDTH))


def checkpoints(files, folder):
    print_header(
        "A checkpoint against OpenVINO, ms, as ours / theirs", "Models", "Precision", "File to boxes", "Network"
    )
    their_frame = torch.rand(1, 3, HEIGHT, WIDTH).numpy()
    for ours, theirs in PAIRS:
        exported = their_files(theirs, folder)[2]
        for precision in PRECISIONS:
            detector = Detector(checkpoint_of(ours, folder), "cpu", precision=precision)
            frame = detector.preprocessing.resized(detector.preprocessing.read(files[0]))[None]
            whole = ratio(in_turn(detector, files), in_turn(their_predict(exported, precision, files[0]), files))
            their_network = on_openvino(next(exported.glob("*.xml")), precision)
            network = ratio(partial(detector.predictor.network, frame), partial(their_network, their_frame))
            print_row(f"{ours}, {theirs}", precision, whole, network)


def exported_files(files, folder):
    runtimes = {f"OpenVINO, {name}": partial(on_openvino, precision=name) for name in PRECISIONS}
    if "ONEDNN_MAX_CPU_ISA" not in os.environ:
        runtimes["ONNX Runtime, fp32"] = on_onnx_runtime
    frame = Preprocessing(bands=1).read(files[0])[None]
    their_frame = torch.rand(1, 3, HEIGHT, WIDTH).numpy()
    export(checkpoint_of("super-mamba_n", folder), folder / "ours.onnx", (WIDTH, HEIGHT))
    peers = "yolo26n", "yolov8n"
    print_header("super-mamba_n's ONNX file against a peer's on the same runtime, ms", "Runtime", *peers)
    for title, load in runtimes.items():
        ours = partial(load(folder / "ours.onnx"), frame)
        print_row(title, *(ratio(ours, partial(load(their_files(x, folder)[1]), their_frame)) for x in peers))


def processes(files, folder):
    def process(*words, **variables):
        return partial(
            subprocess.run,
            [sys.executable, *map(str, words)],
            env=os.environ | variables,
            check=True,
            capture_output=True,
        )

    ours = "-m", "super_mamba", "predict", SHIPPED, files[0], "--out", folder / "out"
    program = "import sys, ultralytics; ultralytics.YOLO(sys.argv[1])(sys.argv[2], save=True, project=sys.argv[3])"
    theirs = process("-c", program, their_files("yolo26n", folder)[0], files[0], folder / "runs")
    print_header("The whole process for one image, drawn, ms", "Run", "Ours / Ultralytics' with YOLO26n")
    print_row("A later run", ratio(process(*ours), theirs))
    for title, variables in {
        "The first with these weights and this size": ["XDG_CACHE_HOME"],
        "The first after installing": ["XDG_CACHE_HOME", "NUMBA_CACHE_DIR"],
    }.items():
        start = time.perf_counter()
        empty = dict.fromkeys(variables, tempfile.mkdtemp(dir=folder))
        process(*ours, MPLCONFIGDIR=matplotlib.get_cachedir(), **empty)()
        print_row(title, f"{1000 * (time.perf_counter() - start):.0f}")


def main():
    parts = dict(checkpoints=checkpoints, exported=exported_files, processes=processes)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--avx2", action="store_true")
    args = parser.parse_args()
    if args.avx2 and not os.environ.items() >= ONLY_AVX2.items():  # the libraries read these as they load
        os.execve(sys.executable, sys.orig_argv, os.environ | ONLY_AVX2)
    MMLogger.get_instance("benchmark", log_level="ERROR")
    keep_freed_memory()  # which spares both tools page faults
    files = [str(scene.path) for scene in read_split(args.data / "val.json").scenes]
    with tempfile.TemporaryDirectory() as folder:
        for part in [args.only] if args.only else parts:
            parts[part](files, Path(folder))


if __name__ == "__main__":
    main()
