"""Finding a config, reading its parts, and changing it by a command's options."""

import argparse
import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine import Config, DictAction

from .errors import InputError

_PACKAGE = Path(__file__).parent
# A wheel has a copy of the configs. In a clone they lie at the top, and on Windows the link to them may be no link.
SHIPPED_CONFIGS = _PACKAGE / ".mim/configs" if (_PACKAGE / ".mim/configs").is_dir() else _PACKAGE.parents[1] / "configs"
_NOT_RESTORED = "resume", "work_dir", "data_root", "load_from", "fine_tune", "device"

Options = dict[str, Any] | list[str]  # dotted keys with their values, or the words of `--cfg-options`


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_CONFIGS.glob("[!_]*/**/*.py"))}


def parse_options(options: Sequence[str]) -> dict[str, Any]:
    """Parse the words of `--cfg-options` as MMEngine does."""
    parsed = argparse.Namespace()
    DictAction([], "settings")(argparse.ArgumentParser(), parsed, options)
    return parsed.settings


def _is_harmless(key: str, value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(_is_harmless(key, item) for item in value)
    is_choice = isinstance(value, str) and value.isalnum() and key.endswith((".precision", ".merge", ".metric"))
    return is_choice or isinstance(value, int | float | None)


def restore_options(config: Config, resumed: dict) -> None:
    """Apply the `--cfg-options` that a resumed run was given, unless they are given anew.

    A checkpoint must not run code, so only numbers, truth values and a few choices come from it.
    """
    given = dict(config.get("cfg_options", []))
    with building("options", "The resumed checkpoint"):
        stored = dict(resumed.get("cfg_options", []))
        restored = {key: x for key, x in stored.items() if key not in (*given, *_NOT_RESTORED) and _is_harmless(key, x)}
        config.merge_from_dict(restored)
    config.cfg_options = list((restored | given).items())
    if not config.get("data_given") and "data_root" not in given and resumed.get("data_root"):
        config.update(data_root=str(resumed["data_root"]), data_given=bool(resumed.get("data_given")))


def load_config(source: str | Path | Config, overrides: dict[str, Any] | None = None) -> Config:
    """Load a config by its path or its shipped name, or copy one. The keys of `overrides` are dotted."""
    path = source if isinstance(source, Config) or Path(source).is_file() else shipped_configs().get(str(source))
    if path is None:
        raise InputError(f"{source} is neither a config file nor one of {', '.join(shipped_configs())}.")
    name = source.filename if isinstance(source, Config) else source
    try:
        config = copy.deepcopy(path) if isinstance(path, Config) else Config.fromfile(path)
        config.merge_from_dict(copy.deepcopy(overrides or {}))
    except Exception as error:  # a config is a program, and may fail in any way
        raise InputError(f"{name} cannot be loaded as a config: {error}") from error
    if "model" not in config:
        raise InputError(f"{name} is not a whole config: it has no `model`.")
    return config


def run_config(
    source: str | Path | Config, options: Options | None, data: str | Path | None = None, **flags: Any
) -> Config:
    """Load a config, and change it by the `options` and then by the flags that were given."""
    changes = parse_options(options) if isinstance(options, list) else dict(options or {})
    given = list(changes.items())
    flags |= dict(data_root=data, data_given=bool(data))
    changes |= {key: str(value) if isinstance(value, Path) else value for key, value in flags.items() if value}
    config = load_config(source, changes)
    config.cfg_options = given  # for a later --resume
    return config


@contextmanager
def building(part: str, source: str | Path) -> Iterator[None]:
    """Report what MMEngine raises for a wrong type or argument as a mistake in the config."""
    try:
        yield
    except InputError:
        raise
    except (AssertionError, AttributeError, ImportError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{source} describes {part} that cannot be built: {error}".partition("\n")[0]) from error


def nested_dicts(node: Any) -> Iterator[dict]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from nested_dicts(child)


def differences(first: Any, second: Any, name: str) -> Iterator[str]:
    """Yield the dotted names, as in `--cfg-options`, of the values that two parts of a config set differently."""
    first, second = (dict(enumerate(x)) if isinstance(x, list | tuple) else x for x in (first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        for key in {**first, **second}:
            yield from differences(first.get(key), second.get(key), f"{name}.{key}")
    elif first != second:
        yield name


def kind(part: dict) -> str:
    """Give a part's type without its scope."""
    name = part.get("type", "")
    return getattr(name, "__name__", str(name)).rpartition(".")[2]


def parts_of_kind(node: Any, *kinds: str) -> list[dict]:
    return [part for part in nested_dicts(node) if kind(part) in kinds]


def bands_key(backbone: dict) -> str:
    return "input_channels" if "input_channels" in backbone else "in_channels"  # MMYOLO's name, and MMDetection's


def is_oriented(config: Any) -> bool:
    return bool(parts_of_kind(config.get("model"), "OrientedHead"))


def is_classifier(config: Any) -> bool:
    return bool(config) and config.get("model", {}).get("type") == "CropClassifier"
