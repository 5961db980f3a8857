import os
import subprocess
import sys

import pytest
import torch
from mmcv.ops import nms, roi_align


def test_importing_the_package_is_light_and_lets_mmdet_import():
    script = "import sys, super_mamba.cli; print('torch' in sys.modules, 'numpy' in sys.modules); import mmdet.models"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]


@pytest.mark.parametrize(("offset", "kept"), [(0, [1, 0]), (1, [1])])
def test_nms(offset, kept):
    """The IoU is 1/3, or 1/2 where the last row and column count."""
    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2]])
    assert nms(boxes, torch.tensor([0.5, 0.9]), 0.4, offset)[1].tolist() == kept


def test_other_compiled_operators_say_what_they_need():
    with pytest.raises(NotImplementedError, match="roi_align_forward needs mmcv's compiled extension"):
        roi_align(torch.zeros(1, 1, 4, 4), torch.zeros(1, 5), 2)


def test_processes_share_no_cache_of_yapfs_to_race_for(tmp_path):
    program = "import super_mamba, yapf; print(yapf.yapf_api.FormatCode('a=1')[0])"
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | dict(XDG_CACHE_HOME=str(tmp_path)), capture_output=True
    )
    assert done.stdout.strip() == b"a = 1"
    assert not list(tmp_path.rglob("*.pickle"))
