"""`fake-target` with the ranking and the triplet loss (Sultani et al. 2022)."""

from functools import partial

from malaria_bench.methods._pair_losses import PairLossSettings, train_on_pairs
from malaria_bench.methods._translation import shared_stages

SETTINGS = PairLossSettings
STAGES = shared_stages
SUPERVISION = ("boxes", "target photos", "pairing")
ADAPTS = True
DETECTOR = "faster-rcnn"

train = partial(train_on_pairs, names=["ranking", "triplet"])
