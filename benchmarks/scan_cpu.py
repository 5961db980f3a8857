"""The CPU scan beside mambapy's parallel scan and a PyTorch loop. Linux; needs the extra [bench].

Every side does the same work: the step projection, softplus, four scans and their sum.
"""

import argparse
import ctypes
import re
from functools import partial
from pathlib import Path

import torch
from mambapy.pscan import pscan
from torch.nn import functional as F

from super_mamba.ops import cross_scan, selective_scan
from workloads import STAGES, cross_inputs, job, median_times, plain_call, plain_inputs, print_header, print_row

MALLOC_TRIM_THRESHOLD = -1
MALLOC_MMAP_MAX = -4
libc = ctypes.CDLL("libc.so.6")


def loop(decay, drive):
    states = [torch.zeros_like(drive[:, 0])]
    for decay_t, drive_t in zip(decay.unbind(1), drive.unbind(1), strict=True):
        states.append(torch.addcmul(drive_t, decay_t, states[-1]))
    return torch.stack(states[1:], 1)


def peer_sequences(recurrence, u, step, A, B, C, D):
    """[batch, 4, L, *] in and out, with the four directions folded into the batch."""
    decay = torch.exp(step[..., None] * A[:, None])
    drive = (step * u)[..., None] * B[:, :, :, None]
    states = recurrence(decay.flatten(0, 1), drive.flatten(0, 1)).unflatten(0, (-1, 4))
    y = states[..., 0] * C if A.shape[2] == 1 else (states @ C[..., None])[..., 0]
    return y + D[:, None] * u


def peer_cross(recurrence, u, delta, A, B, C, D, bias, weight):
    def walked(maps):
        orders = [x.transpose(1, 2).flatten(1, 2) if k % 2 else x.flatten(1, 2) for k, x in enumerate(maps)]
        return torch.stack([x.flip(1) if k >= 2 else x for k, x in enumerate(orders)], 1)

    delta, B, C = (walked(x.unbind(3)) for x in (delta, B, C))
    y = peer_sequences(recurrence, walked([u] * 4), F.softplus(delta @ weight + bias[:, None]), A, B, C, D)
    rows, columns = (y[:, :2] + y[:, 2:].flip(2)).unbind(1)
    return rows.view(u.shape) + columns.unflatten(1, (u.shape[2], -1)).transpose(1, 2)


def peer_plain(recurrence, u, delta, A, B, C, D, bias):
    u, step = (x.unflatten(1, (4, -1)).mT.contiguous() for x in (u, F.softplus(delta + bias[:, None])))
    y = peer_sequences(recurrence, u, step, A.unflatten(0, (4, -1)), B.mT, C.mT, D.view(4, -1))
    return y.mT.flatten(1, 2)


def peak_megabytes(run):
    def status(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    libc.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status("VmRSS")
    run()
    return status("VmHWM") - before


def compare(label, ours, peer, inputs, rounds):
    functions = {"ours": ours, "mambapy": partial(peer, pscan), "loop": partial(peer, loop)}
    with torch.no_grad():
        for function in functions.values():
            torch.testing.assert_close(function(*inputs), ours(*inputs), rtol=1e-3, atol=1e-3)
    cells = []
    for backward in (False, True):
        jobs = {name: job(function, inputs, backward) for name, function in functions.items()}
        times = median_times(jobs, rounds)
        best = min(("mambapy", "loop"), key=times.get)
        cells += [f"{times['ours']:.2f}", f"{times[best]:.0f} ({best})", f"{times[best] / times['ours']:.0f}x"]
    print_row(*label, *cells, f"{peak_megabytes(jobs['ours']):.0f} / {peak_megabytes(jobs[best]):.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--keep-memory",
        action="store_true",
        help="stop glibc returning freed memory, which spares the peers page faults",
    )
    args = parser.parse_args()
    rounds = args.rounds
    if args.keep_memory:
        libc.mallopt(MALLOC_MMAP_MAX, 0)
        libc.mallopt(MALLOC_TRIM_THRESHOLD, -1)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, float32, times in ms")
    columns = ["Forward", "Best peer", "Ratio", "With backward", "Best peer", "Ratio", "Peak MB, ours / peer"]
    print_header("cross_scan", "Batch, steps, width", "N", *columns)
    shapes = [(1, side, side, channels) for side, channels in STAGES] + [(16, 32, 32, 48), (3, 37, 53, 24)]
    for size in (16, 1):
        for batch, height, width, channels in shapes:
            inputs = cross_inputs(batch, height, width, channels, size)
            compare((f"{batch}, {height * width}, {channels}", size), cross_scan, peer_cross, inputs, rounds)
    print_header("selective_scan, four groups", "Batch, steps, width", "N", *columns)
    for size in (16, 1):
        for side, channels in STAGES[1::2]:
            inputs = plain_inputs(1, side**2, channels, size)
            compare((f"1, {side**2}, {channels}", size), plain_call(selective_scan), peer_plain, inputs, rounds)
    print_header("Ten times the steps, width 64, with backward", "N", "2,560 steps", "25,600 steps", "Ratio")
    for size in (16, 1):
        shapes = {"short": (40, 64), "long": (160, 160)}
        jobs = {name: job(cross_scan, cross_inputs(1, *shape, 64, size), True) for name, shape in shapes.items()}
        short, long = median_times(jobs, 5 * rounds).values()
        print_row(size, f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}")


if __name__ == "__main__":
    main()
