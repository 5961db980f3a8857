"""Two processes on the CPU, over gloo on the loopback."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from commands import SMALL_CROPS, assert_same_run, command, error_of, quick_train
from super_mamba.datasets.synthetic import write_dataset

ROOT = Path(__file__).parents[2]
ON_CPU = os.environ | dict(CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo", PYTHON=sys.executable)
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="they are compared with one process on the CPU")

MODELS = {
    "frozen": ["super-mamba_n_pgi", "model.backbone.frozen_stages=2", "--from-scratch"],
    "soar": ["soar_t", "model.backbone.frozen_stages=3"],
    "vim": ["vim_t", "model.backbone.depth=2", "model.backbone.frozen_stages=1"],
    "yolov5": ["yolov5_n"],
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture(scope="module")
def runs(scenes, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")

    def train(name, config, *words):
        return ["train", config, "--data", scenes, "--work-dir", folder / name, "--cfg-options", *SMALL_CROPS, *words]

    write_dataset(folder / "pool", dict(other=3), seed=1)
    five = sorted(scenes.rglob("*.png"))[:5]
    plan = {name: train(name, *words, "--epochs", 1) for name, words in MODELS.items()} | dict(
        whole=train("whole", "super-mamba_n", "--epochs", 1),
        stopped=train("resumed", "super-mamba_n", "--epochs", 1),
        resumed=train("resumed", "super-mamba_n", "--resume"),
        timed=train("timed", "super-mamba_n", "--max-time", 0.02),
        taught=train(
            "taught",
            "super-mamba_n",
            "--epochs",
            1,
            "--fine-tune",
            trained / "best.pth",
            "--unlabelled",
            folder / "pool/images",
        ),
        test=["test", "super-mamba_n", trained / "best.pth", "--data", scenes, "--work-dir", folder / "test"],
        predict=["predict", trained / "best.pth", *five, "--format", "csv", "--out", folder / "predict"],
    )
    (folder / "plan.json").write_text(json.dumps({name: list(map(str, words)) for name, words in plan.items()}))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-port", free_port()]
    words = [*torchrun, ROOT / "tests/engine/ranks.py", folder / "plan.json"]
    done = subprocess.run(words, env=ON_CPU, timeout=500, stderr=subprocess.PIPE, text=True)
    causes = [line for line in done.stderr.splitlines() if re.search("error|terminate|signal", line, re.IGNORECASE)]
    assert done.returncode == 0, f"{causes[:6]}\n{done.stderr}"
    for rank in (0, 1):
        assert json.loads((folder / f"statuses{rank}.json").read_text()) == dict.fromkeys(plan, 0) | dict(stopped=143)
    return folder, plan


@pytest.mark.parametrize("name", [*MODELS, "whole", "timed", "taught"])
def test_the_processes_end_on_one_step_with_equal_weights(runs, name):
    first, second = (torch.load(runs[0] / name / f"rank{rank}.pt") for rank in (0, 1))
    assert first["steps"] == second["steps"]
    assert name == "timed" or first["steps"] == 4  # 64 images, 8 a process
    torch.testing.assert_close(first["after"], second["after"], rtol=0, atol=0)
    assert sum(not x.equal(first["before"][key]) for key, x in first["after"].items()) > 20


def test_the_processes_share_the_labelling_of_unlabelled_images(runs):
    assert len(torch.load(runs[0] / "taught/last.pth")["teacher"]["labels"]) == 3


def test_frozen_stages_keep_their_weights_and_statistics(runs):
    record, stored = torch.load(runs[0] / "frozen/rank0.pt"), torch.load(runs[0] / "frozen/best.pth")["state_dict"]
    frozen = "backbone.stages.0.", "backbone.stages.1."
    unchanged = {key for key, x in record["after"].items() if x.equal(record["before"][key]) and "backbone" in key}
    assert unchanged == {key for key in record["after"] if key.startswith(frozen)}
    means = {key: x for key, x in stored.items() if key.endswith("running_mean")}
    assert {key for key, x in means.items() if not x.any()} == {key for key in means if key.startswith(frozen)}


def test_a_signal_to_one_process_stops_both_and_resumes_as_if_unbroken(runs):
    assert_same_run(runs[0] / "resumed", runs[0] / "whole")


@pytest.mark.parametrize("name", ["test", "predict"])
def test_the_results_are_those_of_one_process(runs, name, tmp_path):
    folder, plan = runs
    assert command(*plan[name][:-1], tmp_path) == 0
    alone, shared = (
        {path.name: path.read_bytes() for path in [*place.iterdir(), *place.glob("labels/*/*")] if path.is_file()}
        for place in (tmp_path, folder / name)
    )
    assert len(json.loads(alone["predictions.json"])) > 5
    assert shared == alone


@pytest.mark.slow
def test_slurms_variables_start_a_run_on_two_nodes(scenes, tmp_path):
    slurm = dict(SLURM_NTASKS="2", SLURM_LOCALID="0", MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    words = ["super-mamba_n", "--launcher", "slurm", "--data", scenes, "--work-dir", tmp_path, "--epochs", "1"]
    tasks = [
        subprocess.Popen(
            [sys.executable, ROOT / "tools/train.py", *words, "--cfg-options", *SMALL_CROPS],
            env=ON_CPU | slurm | dict(SLURM_PROCID=rank),
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    first, second = (task.communicate(timeout=200)[0] for task in tasks)
    assert ([task.returncode for task in tasks], second) == ([0, 0], b"")
    assert b"val at step 4," in first


@pytest.mark.parametrize(("launcher", "starter"), [("pytorch", "torchrun"), ("slurm", "srun")])
def test_a_launcher_that_did_not_start_the_command_is_named(scenes, tmp_path, capsys, launcher, starter):
    assert f"with {starter}." in error_of(quick_train(scenes, tmp_path, "--launcher", launcher), capsys)


LISTING_THREADS = """
import sys
from pathlib import Path
from super_mamba.cli import main
status = main(sys.argv[1:])
print(status, [path.read_text() for path in Path("/proc/self/task").glob("*/comm")], file=sys.stderr)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_no_thread_of_the_process_group_outlasts_a_command(scenes, tmp_path):
    """One that is still at work when Python shuts down aborts the process."""
    alone = dict(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    words = ["train", "super-mamba_n", "--launcher", "pytorch", "--data", scenes, "--work-dir", tmp_path]
    words += ["--max-time", "0.001", "--cfg-options", *SMALL_CROPS]
    done = subprocess.run([sys.executable, "-c", LISTING_THREADS, *words], env=ON_CPU | alone, capture_output=True)
    assert done.stderr.splitlines()[-1].startswith(b"0 [")
    assert b"gloo" not in done.stderr
