"""Muon, against torch's own for matrices and its AdamW for the rest."""

import copy

import pytest
import torch
from torch import nn

from malaria_bench.training.muon import Muon

RATE, DECAY = 0.01, 0.3


def give_gradients(seed, *parameters):
    for parameter in parameters:
        parameter.grad = torch.randn(parameter.numel(), generator=torch.Generator().manual_seed(seed)).view(
            parameter.shape
        )


@pytest.mark.parametrize("shape", [(64, 16, 3, 3), (128, 64, 1, 1)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_steps_as_torchs_muon_and_adamw_do(shape, dtype):
    filters, bias = nn.Parameter(torch.zeros(shape)), nn.Parameter(torch.ones(64))
    matrix, other_bias = nn.Parameter(torch.zeros(shape).flatten(1)), nn.Parameter(torch.ones(64))
    optimisers = [
        Muon([filters, bias], RATE, 0.9, DECAY, dtype),
        torch.optim.Muon([matrix], RATE, DECAY, 0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([other_bias], RATE, weight_decay=DECAY),
    ]
    for seed in range(3):
        give_gradients(seed, filters, bias, matrix, other_bias)
        for optimiser in optimisers:
            optimiser.step()
    assert (filters.flatten(1) - matrix).norm() < 0.03 * matrix.norm()  # torch's works in bfloat16
    torch.testing.assert_close(bias, other_bias)


def test_it_goes_on_from_its_saved_state():
    first = nn.Parameter(torch.zeros(64, 64, 1, 1))
    unbroken = Muon([first], RATE, 0.9, DECAY, torch.float32)
    give_gradients(0, first)
    unbroken.step()
    second = copy.deepcopy(first)
    resumed = Muon([second], RATE, 0.9, DECAY, torch.float32)
    resumed.load_state_dict(copy.deepcopy(unbroken.state_dict()))
    give_gradients(1, first, second)
    unbroken.step()
    resumed.step()
    assert torch.equal(first, second)


def test_a_loss_scaler_skips_a_step_that_overflowed():
    weight, scaler = nn.Parameter(torch.ones(64, 64, 1, 1)), torch.GradScaler("cpu")
    optimiser = Muon([weight], RATE, 0.9, DECAY, torch.float32)
    scaler.scale(weight.sum() * torch.inf).backward()
    scaler.step(optimiser)
    assert (weight == 1).all()
