"""Fine-tuning on a CycleGAN's translations of the source (Sultani et al. 2022)."""

from malaria_bench.methods._translation import TranslationSettings, train_on_fakes

SETTINGS = TranslationSettings
SUPERVISION = ("boxes", "target photos")
ADAPTS = True

train = train_on_fakes
