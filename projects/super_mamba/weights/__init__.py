"""The shipped weights, which commands take by name."""

from pathlib import Path

SHIPPED_WEIGHTS = Path(__file__).parent
BASE_WEIGHTS = "super-mamba_n_base"  # what training starts from, wherever they fit
POLARITY_WEIGHTS = SHIPPED_WEIGHTS / "polarity.npz"  # of the network in media/polarity.py


def shipped_weights() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_WEIGHTS.glob("*.pth"))}


def checkpoint_path(source: str | Path) -> Path | None:
    return Path(source) if Path(source).is_file() else shipped_weights().get(str(source))
