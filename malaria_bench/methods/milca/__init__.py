"""MILCA (Manescu and Fernandez-Reyes): a detector from diagnoses alone, fine-tuned on whatever boxes there are."""

from malaria_bench.methods.milca.pipeline import shared_stages, train
from malaria_bench.methods.milca.settings import MilcaSettings

SETTINGS = MilcaSettings
STAGES = shared_stages
SUPERVISION = ("diagnoses", "boxes")

__all__ = ["SETTINGS", "STAGES", "SUPERVISION", "train"]
