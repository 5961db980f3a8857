"""From a checkpoint or an ONNX file to a model that is ready to predict. An ONNX file needs no PyTorch."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets.profile import DataProfile
from ..errors import InputError
from ..slicing.settings import Slicing
from .onnx_network import OnnxNetwork
from .predictor import Predictor
from .steering import Steering


class LoadedModel(NamedTuple):
    network: Any  # a TorchNetwork or an OnnxNetwork
    profile: DataProfile  # with the bands and the scale that `steering` asks for
    slicing: dict | None  # its config's settings
    steering: Steering = Steering()

    def steered(self, steering: Steering) -> "LoadedModel":
        profile = replace(self.profile, preprocessing=steering.preprocessing(self.profile.preprocessing))
        return self._replace(profile=profile, steering=steering)

    def predictor(self, score_thr: float, slicing: dict[str, Any] | None = None) -> Predictor:
        """Make a predictor. The settings in `slicing` override the model's own."""
        network = self.steering.network(self.network, self.profile.classes)
        return Predictor(network, Slicing.of(self.slicing, slicing), score_thr, self.steering.agnostic)


def is_exported(model: str | Path) -> bool:
    return Path(model).suffix.lower() == ".onnx"


def _load_exported(path: Path, device: str | None, score_thr: float | None, precision: str) -> LoadedModel:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    if precision not in ("auto", "fp32"):
        raise InputError(f"{path} is float32, so it cannot run in {precision}. Use the checkpoint for that.")
    network = OnnxNetwork(path.read_bytes(), path, score_thr, device)
    try:
        return LoadedModel(network, DataProfile.of(network.metadata), network.metadata["slicing"])
    except TypeError as error:
        raise InputError(f"{path} has damaged metadata: {error}.") from error


def _load_checkpoint(source: str | Path, device: str | None, score_thr: float | None, precision: str) -> LoadedModel:
    from ..checkpoints.format import read_detector
    from ..checkpoints.stored_model import build_stored_model
    from ..devices import choose_device
    from .torch_network import TorchNetwork

    chosen = choose_device(device)
    checkpoint = read_detector(source)
    model = build_stored_model(checkpoint, source).to(chosen)
    network = TorchNetwork(model, score_thr, precision)
    return LoadedModel(network, DataProfile.of(checkpoint), checkpoint["config"].get("slicing"))


def load_model(
    model: str | Path, device: str | None = None, score_thr: float | None = None, precision: str = "auto"
) -> LoadedModel:
    """Load a checkpoint or an exported file by its path, or shipped weights by their name."""
    if is_exported(model):
        return _load_exported(Path(model), device, score_thr, precision)
    return _load_checkpoint(model, device, score_thr, precision)
