"""From a checkpoint or an ONNX file to a model that is ready to predict. An ONNX file needs no PyTorch."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets.profile import DataProfile
from ..errors import InputError
from ..slicing.settings import Slicing
from ..weights import checkpoint_path
from .onnx_network import OnnxNetwork
from .predictor import Predictor
from .steering import Steering


class LoadedModel(NamedTuple):
    network: Any  # a TorchNetwork, an OnnxNetwork or a StoredNetwork
    profile: DataProfile  # with the bands and the scale that `steering` asks for
    slicing: dict | None  # its config's settings
    steering: Steering = Steering()

    def steered(self, steering: Steering) -> "LoadedModel":
        profile = replace(self.profile, preprocessing=steering.preprocessing(self.profile.preprocessing))
        return self._replace(profile=profile, steering=steering)

    def predictor(self, score_thr: float, slicing: dict[str, Any] | None = None) -> Predictor:
        """Make a predictor. The settings in `slicing` override the model's own."""
        network = self.steering.network(self.network, self.profile.classes, self.profile.preprocessing)
        predictor = Predictor(network, Slicing.of(self.slicing, slicing), score_thr, self.steering.agnostic)
        predictor.fixed_size = getattr(self.network, "fixed_size", None)
        predictor.prepare = getattr(self.network, "load_fully", predictor.prepare)
        return predictor


def is_exported(model: str | Path) -> bool:
    return Path(model).suffix.lower() == ".onnx"


def _load_exported(path: Path, device: str | None, score_thr: float | None, precision: str) -> LoadedModel:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    network = OnnxNetwork(path.read_bytes(), path, score_thr, device)
    if precision not in ("auto", network.precision):
        raise InputError(
            f"{path} is {network.precision}, so it cannot run in {precision}. Use the checkpoint for that."
        )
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


def load_model_quickly(model: str | Path, device: str | None, score_thr: float, precision: str = "auto") -> LoadedModel:
    """As `load_model`, for a short process: a checkpoint that has run on this CPU before starts without PyTorch."""
    if is_exported(model) or (path := checkpoint_path(model)) is None:
        return load_model(model, device, score_thr, precision)
    from .cpu.stored import PlanStore, StoredNetwork, describe

    store = PlanStore(path, device, score_thr, precision)
    load = cache(partial(_load_checkpoint, model, device, score_thr, precision))
    if (facts := store.read_facts()) is None:
        if not load().network.fused:
            return load()
        facts = dict(network=describe(load().network), profile=load().profile.to_dict(), slicing=load().slicing)
        store.write_facts(facts)
    network = StoredNetwork(store, facts["network"], lambda: load().network)
    return LoadedModel(network, DataProfile.of(facts["profile"]), facts["slicing"])


def load_model(
    model: str | Path, device: str | None = None, score_thr: float | None = None, precision: str = "auto"
) -> LoadedModel:
    """Load a checkpoint or an exported file by its path, or shipped weights by their name."""
    if is_exported(model):
        return _load_exported(Path(model), device, score_thr, precision)
    return _load_checkpoint(model, device, score_thr, precision)
