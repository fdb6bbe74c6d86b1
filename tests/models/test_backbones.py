import pytest
import torch
from torch import nn

from malaria_bench.models.backbones import Backbone, fold_norms


def norms(network):
    return [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]


@pytest.mark.parametrize(
    ("name", "left"),
    [("resnet18", 2), ("resnet26d", 6), ("test_efficientnet", None)],  # shortcuts and deep stems stay
)
def test_folding_the_norms_changes_no_feature(name, left):
    torch.manual_seed(0)
    backbone, images = Backbone(name, (8, 16), pretrained=False).eval(), torch.rand(1, 3, 64, 64)
    every = norms(backbone)
    with torch.no_grad():
        for norm in every:
            for values in norm.weight, norm.bias, norm.running_mean, norm.running_var:
                values.uniform_(0.5, 1.5)
        before = backbone(images)
        fold_norms(backbone)
        torch.testing.assert_close(backbone(images), before, rtol=1e-3, atol=1e-3)
    assert len(norms(backbone)) == (left or len(every))
