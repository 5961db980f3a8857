"""The Triton scan beside mamba-ssm's CUDA kernel, forward and backward in bf16. Needs the extra [mamba].

"Call" is the time of a call from Python. "GPU" replays the same work as a CUDA graph, which leaves out the launches'
cost on the CPU. "Floor" is the time to read each input and write each output once, at this GPU's copying speed.
"""

import torch
from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

from super_mamba.ops import cross_scan, selective_scan, use_scan_backend
from workloads import STAGES, cross_inputs, job, median_times, plain_call, plain_inputs, print_header, print_row


def timed(run):
    return median_times({"run": run}, 5, 0.02, torch.cuda.synchronize)["run"]


def graph_time(run):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    graph.replay()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(10):
        graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 10


def peak_megabytes(run):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def measure(backend, function, inputs):
    with use_scan_backend(backend):
        run = job(function, inputs, backward=True)
        torch.manual_seed(0)
        return job(function, inputs, backward=True)(), timed(run), peak_megabytes(run), graph_time(run)


def compare(label, ours, theirs, inputs, bytes_a_millisecond):
    results = measure("triton", ours, inputs), measure("mamba_ssm", theirs, inputs)
    gradients, calls, memory, graphs = zip(*results, strict=True)
    for mine, other in zip(*gradients, strict=True):
        assert (mine - other).float().norm() < 0.03 * other.float().norm()
    # The forward pass reads the inputs and writes y. The backward reads them and y's gradient, and writes theirs.
    floor = (3 * sum(x.nbytes for x in inputs) + 2 * inputs[0].nbytes) / bytes_a_millisecond
    cells = [cell for mine, other in (calls, graphs) for cell in (f"{mine:.2f} / {other:.2f}", f"{other / mine:.1f}x")]
    print_row(*label, *cells, f"{floor:.3f}", f"{memory[0]:.0f} / {memory[1]:.0f}")


def main():
    source = torch.randn(2**28, device="cuda")
    bandwidth = 2 * source.nbytes / graph_time(source.clone)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, copies at {bandwidth / 1e9:.2f} TB/s")
    print("Times are in ms, as ours / mamba-ssm's.")
    columns = ["Batch, steps, width", "N", "Call", "Ratio", "GPU", "Ratio", "Floor", "Peak MB"]
    cases = [(batch, side, channels, size) for size in (1, 16) for batch in (16, 1) for side, channels in STAGES]
    print_header("cross_scan", *columns)
    for batch, side, channels, size in [*cases, (5, 100, 64, 1), (5, 100, 64, 16)]:
        inputs = cross_inputs(batch, side, side, channels, size, "cuda", torch.bfloat16)
        compare((f"{batch}, {side**2}, {channels}", size), cross_scan, cross_scan, inputs, bandwidth)
    print_header("selective_scan, four groups", *columns)
    for batch, side, channels, size in cases:
        inputs = plain_inputs(batch, side**2, channels, size, "cuda", torch.bfloat16)
        calls = plain_call(selective_scan), plain_call(selective_scan_fn)
        compare((f"{batch}, {side**2}, {channels}", size), *calls, inputs, bandwidth)


if __name__ == "__main__":
    main()
