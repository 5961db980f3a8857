"""Copies the configs and the tools into a wheel. All other settings are in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# mim takes the first path of an installed package, in sorted order, for its folder. That would be the command's, in
# bin/. So there is a second copy, under a name that sorts before it.
FOLDERS = "super_mamba/.mim", "+super_mamba"
PATTERNS = "configs/**/*.py", "configs/**/*.yml", "tools/train.py", "tools/test.py", "model-index.yml"


class BuildWithConfigs(build_py):
    def run(self) -> None:
        super().run()
        for folder in () if self.editable_mode else FOLDERS:
            for source in (path for pattern in PATTERNS for path in Path().glob(pattern)):
                target = Path(self.build_lib, folder, source)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)


setup(cmdclass=dict(build_py=BuildWithConfigs))
