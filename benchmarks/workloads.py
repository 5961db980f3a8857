"""What the benchmarks share: the scan's shapes and inputs, side-by-side timing, and tables."""

import statistics
import time

import torch

# (side of the map, width): 25,600 to 400 steps, as in a 640 px image's four stages.
STAGES = [(160, 64), (80, 128), (40, 256), (20, 512)]


def _leaves(*tensors):
    return [x.requires_grad_() for x in tensors]


def cross_inputs(batch, height, width, channels, size, device="cpu", dtype=torch.float32):
    """The arguments of `cross_scan`, with the rank and the range of steps that SS2D starts with."""
    rank = -(-channels // 16)
    with torch.device(device):
        return _leaves(
            torch.randn(batch, height, width, channels, dtype=dtype),
            torch.randn(batch, height, width, 4, rank, dtype=dtype),
            -torch.arange(1.0, size + 1).repeat(4, channels, 1),
            torch.randn(batch, height, width, 4, size, dtype=dtype),
            torch.randn(batch, height, width, 4, size, dtype=dtype),
            torch.ones(4, channels),
            torch.empty(4, channels).uniform_(-7, -2),
            torch.randn(4, rank, channels) / (3 * rank) ** 0.5,
        )


def plain_inputs(batch, length, channels, size, device="cpu", dtype=torch.float32):
    """u, delta, A, B, C, D and delta_bias for `selective_scan`: four groups, as SS2D would hand them to mamba-ssm."""
    with torch.device(device):
        return _leaves(
            *(torch.randn(batch, 4 * channels, length, dtype=dtype) for _ in range(2)),
            -torch.arange(1.0, size + 1).repeat(4 * channels, 1),
            *(torch.randn(batch, 4, size, length, dtype=dtype) for _ in range(2)),
            torch.ones(4 * channels),
            torch.empty(4 * channels).uniform_(-7, -2),
        )


def plain_call(scan):
    return lambda u, delta, A, B, C, D, bias: scan(u, delta, A, B, C, D, delta_bias=bias, delta_softplus=True)


def job(function, inputs, backward):
    """A call with no arguments: the forward pass alone, or with the gradient of every input."""
    if not backward:
        return torch.no_grad()(lambda: function(*inputs))
    grad = torch.randn_like(inputs[0])
    return lambda: torch.autograd.grad(function(*inputs), inputs, grad)


def median_times(jobs, rounds, seconds_a_turn=0.05, wait=lambda: None):
    """Each job's median milliseconds. The jobs take turns, so that a machine's drift reaches all alike."""
    times = {name: [] for name in jobs}
    for run in jobs.values():
        run()
    for _ in range(rounds):
        for name, run in jobs.items():
            wait()
            start = time.perf_counter()
            calls = 0
            while not calls or time.perf_counter() - start < seconds_a_turn:
                run()
                calls += 1
            wait()
            times[name].append((time.perf_counter() - start) * 1000 / calls)
    return {name: statistics.median(values) for name, values in times.items()}


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title, *cells):
    print(f"\n{title}\n")
    print_row(*cells)
    print("|" + "---|" * len(cells))
