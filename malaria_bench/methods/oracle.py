"""A detector trained on the target's own boxes: the ceiling of adaptation."""

from malaria_bench.methods.vanilla import train

__all__ = ["ADAPTS", "SUPERVISION", "train"]

SUPERVISION = ("target boxes",)
ADAPTS = True
