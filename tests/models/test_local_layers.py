import torch

from super_mamba.models import FEMBiFPN, SuperMamba


def test_dense_convolutions_keep_the_shapes_and_all_learn():
    backbone, neck = SuperMamba(1, widths=[16] * 4, local_indices=[1, 2]), FEMBiFPN([16] * 3, 8, dense=True)
    maps = neck(backbone(torch.randn(2, 1, 64, 96)))
    assert [x.shape[1:] for x in maps] == [(8, 8, 12), (8, 4, 6), (8, 2, 3)]
    sum((x * torch.randn_like(x)).sum() for x in maps).backward()
    added = [stage.entry[1].conv for stage in backbone.stages[1:3]] + [neck.layers[0].top_down[0].pointwise]
    assert all(each.conv.kernel_size == (3, 3) and each.conv.weight.grad.any() for each in added)
