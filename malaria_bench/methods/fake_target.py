"""Fine-tuning on a CycleGAN's translations of the source (Sultani et al. 2022)."""

from malaria_bench.methods._translation import TranslationSettings, shared_stages, train_on_fakes

SETTINGS = TranslationSettings
STAGES = shared_stages
SUPERVISION = ("boxes", "target photos")
ADAPTS = True

train = train_on_fakes
