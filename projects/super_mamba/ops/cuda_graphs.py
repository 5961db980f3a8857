"""Repeated GPU work, recorded once as a CUDA graph and then replayed.

A small network's kernels run faster than Python can launch them. A replay launches them all at once.
This has not run on a GPU yet, so it is off unless SUPER_MAMBA_CUDA_GRAPHS is 1.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .backends import scan_backend

VARIABLE = "SUPER_MAMBA_CUDA_GRAPHS"
# A recording would skip the Python side of a layer. The layers of these packages have none that matters.
_RECORDABLE_PACKAGES = (
    "super_mamba.",
    "torch.nn.",
    "mmcv.cnn.",
    "mmengine.model.",
    "mmyolo.models.",
    "mmdet.models.losses.",
    "mmdet.models.layers.csp_layer",
)
_lock = RLock()  # a recording has one set of buffers, and a process can make only one at a time


def _is_wanted(x: Tensor) -> bool:
    return x.is_cuda and os.environ.get(VARIABLE) == "1" and not torch.compiler.is_compiling()


def is_recordable(model: nn.Module) -> bool:
    """Whether every layer is known to launch the same kernels for every input of one shape, and to do nothing else."""
    return all(
        type(layer).__module__.startswith(_RECORDABLE_PACKAGES)
        and not isinstance(layer, nn.SyncBatchNorm)
        and getattr(layer, "momentum", 0) is not None  # such a norm counts its batches in Python
        and not (layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks)
        for layer in model.modules()
    )


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _record(work: Callable[[], Any], device: torch.device, pool: Any = None) -> tuple[torch.cuda.CUDAGraph, Any]:
    """Record `work` without running it. Give the graph, and the tensors that each replay will fill."""
    graph = torch.cuda.CUDAGraph()
    # Autocast's cached copies of weights would be freed under the graph.
    autocast = torch.autocast("cuda", torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda"), False)
    # Other threads, such as a loader's, may go on using the GPU.
    with _lock, torch.cuda.device(device), autocast, torch.cuda.graph(graph, pool, _stream(device), "thread_local"):
        return graph, work()


class _Recorder:
    """Keeps one recording, for the kind of call that has come several times in a row. A copy starts with none."""

    def __init__(self) -> None:
        self.recording: Any = None
        self._kind: Any = None
        self._repeats = 0
        self._patience = 3  # the plain calls also compile and choose the kernels, which a recording cannot

    def __reduce__(self) -> tuple:
        return type(self), ()

    def _is_due(self, inputs: Sequence[Tensor], state: Any = None) -> bool:
        """Count a call, and say whether to record it. A call of another kind frees the recording's memory."""
        precision = torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda")
        modes = precision, torch.is_inference_mode_enabled(), scan_backend("cuda")
        kind = [(x.shape, x.stride(), x.dtype, x.device) for x in inputs], modes, state
        if kind != self._kind:
            if self.recording:
                self._patience *= 4  # so that changing shapes waste little time on recording
            self.recording = None
            self._kind = kind
            self._repeats = 0
        self._repeats += 1
        return self._repeats == self._patience + 1


class Replayer(_Recorder):
    """Runs one function from tensors to tensors, which takes no gradients and never waits for the GPU."""

    def __call__(self, function: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> Sequence[Tensor]:
        if not inputs or not _is_wanted(inputs[0]):
            return function(*inputs)
        with _lock:
            if self._is_due(inputs):
                buffers = [x.clone() for x in inputs]
                self.recording = buffers, *_record(lambda: function(*buffers), inputs[0].device)
            if self.recording is None:
                return function(*inputs)
            buffers, graph, outputs = self.recording
            torch._foreach_copy_(buffers, inputs)
            graph.replay()
            return _copies(outputs)


def _copies(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Copy a graph's outputs, which its next replay overwrites, in few launches."""
    return torch._foreach_mul(list(tensors), 1)


class _Method(nn.Module):
    """A model's method as a module's `forward`, which is all that `functional_call` can run."""

    def __init__(self, method: Any) -> None:
        super().__init__()
        self.model = method.__self__
        self.forward = method


class _TrainingRecording:
    """The forward and the backward graph of a model's method."""

    def __init__(self, method: Callable, images: Tensor) -> None:
        module = _Method(method)
        trained = {name: x for name, x in module.named_parameters() if x.requires_grad}
        # Aliases, since autograd ties the parameters themselves to the stream on which they were last used.
        aliases = {name: x.detach().requires_grad_() for name, x in trained.items()}
        self.images = images.clone()
        self.forward, maps = _record(lambda: torch.func.functional_call(module, aliases, (self.images,)), images.device)
        self.map_gradients = [torch.empty_like(x) for x in maps]
        learning = [(x, gradient) for x, gradient in zip(maps, self.map_gradients, strict=True) if x.requires_grad]

        def backward() -> Sequence[Tensor | None]:
            if not learning:
                return [None] * len(aliases)
            outputs, gradients = zip(*learning, strict=True)
            return torch.autograd.grad(outputs, list(aliases.values()), gradients, allow_unused=True)

        with torch.autocast("cuda", enabled=False):
            self.backward, gradients = _record(backward, images.device, self.forward.pool())
        self.maps = [x.detach() for x in maps]
        self.parameters = [x for x, gradient in zip(trained.values(), gradients, strict=True) if gradient is not None]
        self.gradients = [gradient for gradient in gradients if gradient is not None]
        self.awaits_backward = False


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _TrainingRecording, images: Tensor, *_: Tensor) -> tuple[Tensor, ...]:
        ctx.recording = recording
        recording.images.copy_(images)
        recording.forward.replay()
        recording.awaits_backward = bool(recording.parameters)
        return tuple(_copies(recording.maps))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *map_gradients: Tensor) -> tuple[Tensor | None, ...]:
        recording = ctx.recording
        if recording is None:
            raise RuntimeError(f"A replayed step takes one backward pass. For more, unset {VARIABLE}.")
        ctx.recording = None
        torch._foreach_copy_(recording.map_gradients, map_gradients)
        recording.backward.replay()
        recording.awaits_backward = False
        return None, None, *_copies(recording.gradients)


class TrainingReplayer(_Recorder):
    """Runs a model's method from images to a tuple of maps, with the gradients of the model's parameters."""

    def __call__(self, method: Any, images: Tensor) -> Sequence[Tensor]:
        model = method.__self__
        is_busy = self.recording and self.recording.awaits_backward  # as in a step with two batches
        if not _is_wanted(images) or not torch.is_grad_enabled() or images.requires_grad or is_busy:
            return method(images)
        # Hooks may freeze, replace or move layers as a run goes.
        layers = list(model.modules())
        modes = [(layer.training, len(layer._forward_hooks)) for layer in layers]
        weights = [(x.data_ptr(), x.requires_grad) for y in layers for x in y._parameters.values() if x is not None]
        if self._is_due([images], (modes, weights)) and is_recordable(model):
            self.recording = _TrainingRecording(method, images)
        if self.recording is None:
            return method(images)
        return _Replay.apply(self.recording, images, *self.recording.parameters)
