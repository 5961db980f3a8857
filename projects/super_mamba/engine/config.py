"""Finding a config, and fitting it to a dataset."""

import argparse
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmengine import Config, DictAction

from ..datasets.profile import DataProfile, profile_split
from ..errors import InputError
from ..labels.scenes import Split

_PACKAGE = Path(__file__).parents[1]
# A wheel has a copy of the configs. In a clone they lie at the top, and on Windows the link to them may be no link.
SHIPPED_CONFIGS = _PACKAGE / ".mim/configs" if (_PACKAGE / ".mim/configs").is_dir() else _PACKAGE.parents[1] / "configs"
_HARMLESS_OPTION = re.compile(
    r"[\w.]+=([-+\d.e,()\[\] ]|true|false|none)+|[\w.]+\.(precision|merge|metric)=\w+", re.IGNORECASE
)


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_CONFIGS.glob("[!_]*/**/*.py"))}


def parse_options(options: Sequence[str]) -> dict[str, Any]:
    """Parse the words of `--cfg-options` as MMEngine does."""
    parsed = argparse.Namespace()
    DictAction([], "settings")(argparse.ArgumentParser(), parsed, options)
    return parsed.settings


def restore_options(config: Config, resumed: dict) -> None:
    """Apply the `--cfg-options` that a resumed run was given, unless they are given anew.

    A checkpoint must not run code, so only numbers, truth values and a few choices come from it.
    """
    given = config.get("cfg_options", [])
    keys = {*parse_options(given), "resume", "work_dir", "data_root", "load_from", "fine_tune", "device"}
    stored = (str(option) for option in resumed.get("cfg_options", []))
    restored = [x for x in stored if _HARMLESS_OPTION.fullmatch(x) and x.partition("=")[0] not in keys]
    with building("options", "last.pth"):
        config.merge_from_dict(parse_options(restored))
    config.cfg_options = [*restored, *given]


def load_config(source: str, overrides: dict[str, Any] | None = None) -> Config:
    """`source` is a path or a shipped config's name. The keys of `overrides` are dotted, as in `--cfg-options`."""
    path = Path(source) if Path(source).is_file() else shipped_configs().get(source)
    if path is None:
        raise InputError(f"{source} is neither a config file nor one of {', '.join(shipped_configs())}.")
    try:
        config = Config.fromfile(path)
        config.merge_from_dict(overrides or {})
    except Exception as error:  # a config is a program, and may fail in any way
        raise InputError(f"{source} cannot be loaded as a config: {error}") from error
    if "model" not in config:
        raise InputError(f"{source} is not a whole config: it has no `model`.")
    return config


@contextmanager
def building(part: str, source: str | Path) -> Iterator[None]:
    """Report what MMEngine raises for a wrong type or argument as a mistake in the config."""
    try:
        yield
    except InputError:
        raise
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{source} describes {part} that cannot be built: {error}".partition("\n")[0]) from error


def nested_dicts(node: Any) -> Iterator[dict]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from nested_dicts(child)


def differences(first: Any, second: Any, name: str) -> Iterator[str]:
    """The dotted names, as in `--cfg-options`, of the values that two parts of a config set differently."""
    first, second = (dict(enumerate(x)) if isinstance(x, list | tuple) else x for x in (first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        for key in {**first, **second}:
            yield from differences(first.get(key), second.get(key), f"{name}.{key}")
    elif first != second:
        yield name


def bands_key(backbone: dict) -> str:
    return "input_channels" if "input_channels" in backbone else "in_channels"  # MMYOLO's name, and MMDetection's


def is_classifier(config: dict) -> bool:
    return config["model"].get("type") == "CropClassifier"


def config_profile(config: Config, train: Split) -> DataProfile:
    return profile_split(train, config.get("longest_side"), config.get("greyscale", False))


def fit_model(config: Config, profile: DataProfile) -> None:
    for part in nested_dicts(config.model):
        if "backbone" in part:
            part["backbone"][bands_key(part["backbone"])] = profile.preprocessing.bands
        if "num_classes" in part:
            part["num_classes"] = len(profile.classes)


def fit_loader(loader: dict, profile: DataProfile, label_file: Path) -> None:
    loader["dataset"].update(ann_file=str(label_file), metainfo=dict(classes=profile.classes))
    for step in nested_dicts(loader["dataset"]):
        if step.get("type") == "LoadImage":
            step.update(asdict(profile.preprocessing))
