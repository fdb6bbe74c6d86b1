import numpy as np
import pytest
import torch
from torch import nn

from malaria_bench.models.cyclegan import CycleGan, Domain, FakeStore
from malaria_bench.models.translators import FullCritic, FullGenerator, SmallGenerator


class Times(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = nn.Parameter(torch.tensor(factor))

    def forward(self, images):
        return self.factor * images


@pytest.fixture
def worked():
    """G doubles and F takes a quarter; the target's critic halves and the source's triples. x = 1 and y = 0.4."""
    source, target = Domain(Times(0.25), Times(3.0), 1), Domain(Times(2.0), Times(0.5), 1)
    gan = CycleGan(source, target, cycle_weight=10, identity_weight=5)
    return gan, gan.losses(torch.ones(1, 3, 1, 1), torch.full((1, 3, 1, 1), 0.4), np.random.default_rng(0))


def test_the_losses_match_values_worked_out_by_hand(worked):
    # G(x) = 2, F(y) = 0.1, F(G(x)) = 0.5, G(F(y)) = 0.2, G(y) = 0.8, F(x) = 0.25
    assert {name: value.item() for name, value in worked[1].items()} == pytest.approx(
        {
            "adversarial": (1 - 1) ** 2 + (0.3 - 1) ** 2,
            "cycle": 10 * (0.5 + 0.2),
            "identity": 5 * (0.4 + 0.75),
            "critic": ((0.2 - 1) ** 2 + 1**2) / 2 + ((3 - 1) ** 2 + 0.3**2) / 2,
        }
    )


def test_the_summed_loss_gives_each_network_the_gradient_of_its_own_step(worked):
    gan, terms = worked
    sum(terms.values()).backward()
    # The source's critic d has ((d − 1)² + (0.1 d)²) / 2, and nothing of the generator's (0.1 d − 1)².
    assert gan.source.critic.factor.grad.item() == pytest.approx(2 + 0.03)
    # F's factor f has (1.2 f − 1)², 10 (1 − 2 f), 10 (0.4 − 0.8 f) and 5 (1 − f), and nothing of the critic's.
    assert gan.source.generator.factor.grad.item() == pytest.approx(2 * 1.2 * -0.7 - 20 - 8 - 5)


def test_a_full_store_shows_an_old_fake_half_the_time_and_loses_none():
    store, rng = FakeStore(1), np.random.default_rng(0)
    fakes = torch.arange(1050.0).view(-1, 1, 1, 1).expand(-1, 3, 1, 1)
    shown = store(fakes, rng)[:, 0, 0, 0]
    assert shown[:50].tolist() == list(range(50))
    assert (shown[50:] < torch.arange(50, 1050)).float().mean() == pytest.approx(0.5, abs=0.05)
    assert sorted([*shown[50:].tolist(), *store.images[:, 0, 0, 0].tolist()]) == list(range(1050))


def test_the_full_networks_have_the_published_sizes():
    def weights(network):
        return round(sum(each.numel() for each in network.parameters()) / 1e6, 3)

    with torch.device("meta"):
        generator, critic, image = FullGenerator(), FullCritic(), torch.zeros(1, 3, 256, 256)
        # As the authors' code prints them.
        assert (weights(generator), weights(critic)) == (11.378, 2.765)
        assert generator(image).shape == image.shape
        assert critic(image).shape == (1, 1, 30, 30)


def test_the_small_generator_starts_as_the_identity():
    images = torch.rand(2, 3, 32, 40) * 2 - 1
    assert torch.equal(SmallGenerator()(images), images)


def test_the_small_generator_translates_a_photo_as_it_does_a_crop():
    torch.manual_seed(0)
    generator, photo = SmallGenerator(), torch.rand(1, 3, 96, 96) * 2 - 1
    for layer in generator.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight, std=0.3)
    of_crop = generator(photo[..., 16:80, 16:80])[..., 16:48, 16:48]
    assert torch.allclose(generator(photo)[..., 32:64, 32:64], of_crop, atol=1e-5)
    assert not torch.allclose(photo[..., 32:64, 32:64], of_crop, atol=0.1)
