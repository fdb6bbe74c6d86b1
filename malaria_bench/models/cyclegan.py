"""CycleGAN (Zhu et al. 2017): a generator each way between two domains, learnt from unpaired images."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

STORED_FAKES = 50


class FakeStore(nn.Module):
    """Earlier fakes, so that a critic does not chase the latest generator alone. Buffers, so checkpoints hold them."""

    images: Tensor
    filled: Tensor

    def __init__(self, side: int, capacity: int = STORED_FAKES) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(capacity, 3, side, side))
        self.register_buffer("filled", torch.tensor(0))

    def forward(self, fakes: Tensor, rng: np.random.Generator) -> Tensor:
        """Once the store is full, each fake has an even chance of changing places with an old one."""
        shown, capacity = fakes.detach().clone(), len(self.images)
        for row, fake in enumerate(fakes.detach()):
            if self.filled < capacity:
                self.images[self.filled] = fake
                self.filled += 1
            elif rng.random() < 0.5:
                slot = int(rng.integers(capacity))
                shown[row] = self.images[slot]
                self.images[slot] = fake
        return shown


class Domain(nn.Module):
    """The generator that makes this domain's images, and the critic that tells them from real ones."""

    def __init__(self, generator: nn.Module, critic: nn.Module, side: int) -> None:
        super().__init__()
        self.generator, self.critic, self.store = generator, critic, FakeStore(side)


class CycleGan(nn.Module):
    def __init__(self, source: Domain, target: Domain, *, cycle_weight: float, identity_weight: float) -> None:
        super().__init__()
        self.source, self.target = source, target
        self.cycle_weight, self.identity_weight = cycle_weight, identity_weight

    def losses(self, sources: Tensor, targets: Tensor, rng: np.random.Generator) -> dict[str, Tensor]:
        """Each term reaches only the generators or only a critic, so one step on their sum is the authors' two."""
        forth = self._one_way(self.source, self.target, sources, targets, rng)
        back = self._one_way(self.target, self.source, targets, sources, rng)
        return {name: forth[name] + back[name] for name in forth}

    def _one_way(
        self, start: Domain, end: Domain, originals: Tensor, reals: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        fakes = end.generator(originals).float()
        held_still = {name: weight.detach() for name, weight in end.critic.named_parameters()}
        terms = {
            "adversarial": _miss(functional_call(end.critic, held_still, (fakes,)), 1),
            "cycle": self.cycle_weight * functional.l1_loss(start.generator(fakes), originals),
            "critic": (_miss(end.critic(reals), 1) + _miss(end.critic(end.store(fakes, rng)), 0)) / 2,
        }
        if self.identity_weight:
            terms["identity"] = self.identity_weight * functional.l1_loss(end.generator(reals), reals)
        return terms


def _miss(verdicts: Tensor, wanted: float) -> Tensor:
    return (verdicts.float() - wanted).square().mean()
