"""Inference on a CPU beside Ultralytics, on frames of 640x512. Needs the extras [bench] and [onnx].

    python benchmarks/inference.py data/hit-uav

Apart from the shipped weights, the models of both tools are untrained, and so find nothing.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import onnxruntime
import openvino
import torch
from mmengine import MMLogger

from contestants import CLASSES, SHIPPED, checkpoint_of, in_turn
from peers import ultralytics_model
from super_mamba import Detector
from super_mamba.apis.export import export
from super_mamba.labels.coco_file import read_split
from super_mamba.media.preprocessing import Preprocessing
from super_mamba.memory import keep_freed_memory
from workloads import median_times, print_header, print_row

PAIRS = {"super-mamba_n": "yolov8n", "super-mamba_s": "yolov8s", "yolov9_t": "yolov9t", "yolov9_s": "yolov9s"}
ROUNDS = 5
SECONDS_A_TURN = 0.2


def their_network(name, dtype):
    """At its fastest: folded, channels-last, and with the weights converted once."""
    network = ultralytics_model(name, CLASSES).model.fuse(verbose=False).eval()
    network.to(dtype, memory_format=torch.channels_last)
    image = torch.rand(1, 3, 512, 640).to(dtype, memory_format=torch.channels_last)
    return torch.inference_mode()(lambda: network(image))


def their_predict(name):
    model = ultralytics_model(name, CLASSES)
    return lambda source: model.predict(source, verbose=False)


def ratio_row(title, ours, theirs, per=1):
    ours, theirs = median_times(dict(ours=ours, theirs=theirs), ROUNDS, SECONDS_A_TURN).values()
    print_row(title, f"{ours / per:.1f}", f"{theirs / per:.1f}", f"{theirs / ours:.2f}x")


def command(*words):
    return lambda: subprocess.run(
        [Path(sys.executable).with_name("super-mamba"), *words], check=True, capture_output=True
    )


def beside_ultralytics(checkpoints, files, _):
    # PyTorch's operators spend much of their time on page faults, unless the allocator keeps what they free.
    for title, prepare in (("as installed", lambda: None), ("with freed memory kept", keep_freed_memory)):
        prepare()
        print_header(f"File to boxes {title}, ms an image", "Models", "Ours", "Ultralytics", "Ratio")
        for ours, theirs in PAIRS.items():
            detector = Detector(checkpoints[ours])
            predict = their_predict(theirs)
            ratio_row(f"{ours}, {theirs}", in_turn(detector, files), in_turn(predict, files))
        lists = (
            in_turn(detect, [files[:16]])
            for detect in (Detector(checkpoints["super-mamba_n"]), their_predict("yolov8n"))
        )
        ratio_row("super-mamba_n, yolov8n, 16 files a call", *lists, per=16)

    frame = Preprocessing(bands=1).read(files[0])[None]
    print_header("The networks alone at equal precision, ms", "Models", "Ours", "Ultralytics", "Ratio")
    for (ours, theirs), precision in itertools.product(PAIRS.items(), ("bf16", "fp32")):
        network = Detector(checkpoints[ours], precision=precision).predictor.network
        dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        ratio_row(f"{ours}, {theirs}, {precision}", in_turn(network, [frame]), their_network(theirs, dtype))


def on_runtimes(path, image):
    """An ONNX file at the image's size, on ONNX Runtime and OpenVINO, as calls with no arguments."""
    threads = torch.get_num_threads()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it takes the others' time
    session = onnxruntime.InferenceSession(path, options)
    jobs = {"ONNX Runtime, fp32": partial(session.run, None, {session.get_inputs()[0].name: image})}
    for title, precision in ("OpenVINO, fp32", "f32"), ("OpenVINO, bf16", "bf16"):
        model = openvino.Core().read_model(path)
        model.reshape(list(image.shape))
        settings = dict(INFERENCE_PRECISION_HINT=precision, INFERENCE_NUM_THREADS=threads)
        jobs[title] = partial(openvino.compile_model(model, "CPU", settings), image)
    return jobs


def beside_yolo26(checkpoints, files, folder):
    keep_freed_memory()
    frame = Preprocessing(bands=1).read(files[0])[None]
    their_frame = torch.rand(1, 3, *frame.shape[1:3])
    theirs = ultralytics_model("yolo26n", CLASSES).model.fuse(verbose=False).eval()
    vars(theirs.model[-1]).update(export=True, format="onnx")
    torch.onnx.export(theirs, their_frame, folder / "theirs.onnx", dynamo=False)  # as Ultralytics exports it
    export(checkpoints["super-mamba_n"], folder / "ours.onnx")
    ours = on_runtimes(folder / "ours.onnx", frame)
    peers = on_runtimes(folder / "theirs.onnx", their_frame.numpy())
    print_header("The networks super-mamba_n and YOLO26n, ms", "Ours on; theirs on", "Ours", "YOLO26n", "Ratio")
    for precision in "bf16", "fp32":
        network = Detector(checkpoints["super-mamba_n"], precision=precision).predictor.network
        ratio_row(f"A checkpoint; OpenVINO, {precision}", partial(network, frame), peers[f"OpenVINO, {precision}"])
    for title, job in ours.items():
        ratio_row(f"Both on {title}", job, peers[title])


def our_models(checkpoints, files, folder):
    keep_freed_memory()
    jobs = {}
    ways = ("bf16", "fp32", "ONNX Runtime")
    for name, checkpoint in checkpoints.items():
        export(checkpoint, folder / "model.onnx")
        detectors = Detector(checkpoint), Detector(checkpoint, precision="fp32"), Detector(folder / "model.onnx")
        jobs |= {(way, name): in_turn(detector, files) for way, detector in zip(ways, detectors, strict=True)}
    times = median_times(dict(sorted(jobs.items())), ROUNDS, SECONDS_A_TURN)
    print_header("Each of our models from file to boxes, ms", "Model", *ways)
    for name in checkpoints:
        print_row(name, *(f"{times[way, name]:.1f}" for way in ways))


def commands(_, files, folder):
    print_header("Whole commands, s", "Command", "Time")
    jobs = {
        "--help": command("--help"),
        "predict, 1 frame": command("predict", SHIPPED, files[0], "--out", folder),
        f"predict, {len(files)} frames": command("predict", SHIPPED, *files, "--out", folder),
        f"predict, {len(files)} frames, --no-draw": command("predict", SHIPPED, *files, "--out", folder, "--no-draw"),
        "export": command("export", SHIPPED, "--out", folder / "model.onnx"),
    }
    for title, milliseconds in median_times(jobs, 1).items():
        print_row(title, f"{milliseconds / 1000:.2f}")


def main():
    parts = dict(peers=beside_ultralytics, yolo26=beside_yolo26, models=our_models, commands=commands)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    MMLogger.get_instance("benchmark", log_level="ERROR")
    files = [str(scene.path) for scene in read_split(args.data / "val.json").scenes]
    with tempfile.TemporaryDirectory() as folder:
        checkpoints = {name: checkpoint_of(name, Path(folder)) for name in (*PAIRS, SHIPPED, "soar_t", "vim_t")}
        for part in [args.only] if args.only else parts:
            parts[part](checkpoints, files, Path(folder))


if __name__ == "__main__":
    main()
