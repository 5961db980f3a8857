"""The schedule, the optimiser and resuming."""

import json
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from mmengine.optim import build_optim_wrapper

from commands import error_of, quick_train
from super_mamba.configs import load_config
from super_mamba.engine import loop
from super_mamba.engine.muon import MuonAdamW, orthogonalised
from super_mamba.engine.optimization import GrowingWindowEMA
from super_mamba.engine.schedulers import BudgetLR
from super_mamba.models.layers.vss import SS2D


@pytest.mark.parametrize(
    ("step", "spent", "share"), [(49, 0.01, 0.5), (200, 0.2, 1), (900, 2 / 3, 0.5), (999, 1, 0.01), (4, 0.1, 1)]
)
def test_schedule(step, spent, share):
    assert BudgetLR(torch.optim.SGD([torch.zeros(1)], 1), by_epoch=False).share_of_rate(step, spent) == pytest.approx(
        share
    )


def test_max_time_holds_the_whole_schedule(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=count(step=5).__next__))  # 5 seconds a step
    assert quick_train(scenes, tmp_path, "default_hooks.logger.interval=1", "--max-time", 1) == 0
    lines = next(tmp_path.glob("*/vis_data/scalars.json")).read_text().splitlines()
    rates = [record["lr"] / 7e-3 for record in map(json.loads, lines) if "lr" in record]
    assert (len(rates), max(rates), rates[-1]) == pytest.approx((12, 1, 0.125))


def test_a_diverging_run_stops_with_its_cause(scenes, tmp_path, capsys):
    status = quick_train(scenes, tmp_path, "optim_wrapper.optimizer.lr=1e30", "--epochs", 1)
    assert "has not been finite since step" in error_of(status, capsys)
    assert not list(tmp_path.glob("*.pth"))


def test_the_scans_parameters_do_not_decay_and_a_bad_step_is_skipped():
    layer = SS2D(16)
    wrapper = build_optim_wrapper(layer, load_config("super-mamba_n").optim_wrapper)
    before = {name: x.clone() for name, x in layer.named_parameters()}

    def changed_by(factor):
        wrapper.update_params(sum(x.sum() for x in layer.parameters()) * factor)
        return {name for name, x in layer.named_parameters() if not x.equal(before[name])}

    assert changed_by(torch.nan) == set()
    assert changed_by(0) == {
        "delta_weight",
        *(f"{name}.weight" for name in ("in_proj", "conv", "control_proj", "out_proj")),
    }


def test_a_window_of_everything_is_the_mean():
    layer = torch.nn.Linear(1, 1)
    average = GrowingWindowEMA(layer, window_share=1)
    for value in (3, 4, 8):
        layer.weight.data.fill_(value)
        average.update_parameters(layer)
    assert average.module.weight.item() == pytest.approx(5)


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_muon_steps_along_the_nearest_orthogonal_matrix(shape):
    torch.manual_seed(0)
    weight, grad = torch.zeros(shape, requires_grad=True), torch.randn(shape) * torch.linspace(0.2, 2, shape[1])
    weight.grad = grad.clone()
    MuonAdamW([weight], lr=0.1).step()
    left, _, right = torch.linalg.svd(grad, full_matrices=False)
    assert torch.cosine_similarity(-weight.flatten(), (left @ right).flatten(), 0) > 0.97
    assert weight.square().mean().sqrt().item() == pytest.approx(0.1 * 0.2, rel=0.2)


@pytest.mark.parametrize("rank", [0, 1, 5, 64])
def test_wide_matrices_are_orthogonalised_as_in_float64_whatever_their_rank(rank, monkeypatch):
    monkeypatch.setattr("super_mamba.engine.muon.has_fast_bfloat16", lambda _: False)
    torch.manual_seed(rank)
    matrices = torch.randn(3, 64, rank) * torch.logspace(0, -3, rank) @ torch.randn(3, rank, 576)
    expected = orthogonalised(matrices.double())
    assert (orthogonalised(matrices) - expected).norm() <= 0.02 * expected.norm()
