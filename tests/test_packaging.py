"""What a wheel holds, and the model index."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from super_mamba.checkpoints.format import read_checkpoint
from super_mamba.configs import shipped_configs
from super_mamba.weights import shipped_weights

ROOT = Path(__file__).parents[1]


def test_a_wheel_has_the_configs_the_weights_and_the_tools_where_mim_looks(tmp_path):
    """It is built from a clone as Git makes it on Windows, where each link is a text file."""
    left_out = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("projects", "configs", "tools"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=left_out)
    for link in [path for path in tmp_path.rglob("*") if path.is_symlink()]:
        target = str(link.readlink())
        link.unlink()
        link.write_text(target)
    find_configs = "from super_mamba.configs import shipped_configs as x; print(x()['super-mamba_n'])"
    found = subprocess.check_output([sys.executable, "-c", find_configs], cwd=tmp_path / "projects", text=True)
    assert Path(found.strip()) == tmp_path / "configs/super_mamba/super-mamba_n.py"
    for name in ("setup.py", "pyproject.toml", "requirements.txt", "README.md", "LICENSE", "model-index.yml"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        names = set(wheel.namelist())
    mims_folder = min(*names, "../../../bin/super-mamba").partition("/")[0]
    wanted = ["tools/train.py", "tools/test.py", "model-index.yml", "configs/soar/metafile.yml"]
    wanted += [path.relative_to(ROOT).as_posix() for path in ROOT.glob("configs/**/*.py")]
    assert {f"{folder}/{name}" for folder in (mims_folder, "super_mamba/.mim") for name in wanted} <= names
    assert {"super_mamba/weights/super-mamba_n_hit-uav.pth", "super_mamba/weights/polarity.npz"} <= set(names)


def test_the_model_index_names_real_configs_and_the_weights_own_scores():
    files = yaml.safe_load((ROOT / "model-index.yml").read_text())["Import"]
    models = {model["Name"]: model for file in files for model in yaml.safe_load((ROOT / file).read_text())["Models"]}
    assert {ROOT / model["Config"] for model in models.values()} <= {x.resolve() for x in shipped_configs().values()}
    for name in shipped_weights():
        listed, stored = models[name]["Results"][0]["Metrics"], read_checkpoint(name)["meta"]["best_metrics"]
        assert listed == pytest.approx({"box AP": 100 * stored["mAP"], "box AP50": 100 * stored["mAP50"]}, abs=0.2)
