"""No adaptation: the floor that every other method is measured from."""

from malaria_bench.methods.vanilla import train

__all__ = ["ADAPTS", "SUPERVISION", "train"]

SUPERVISION = ("boxes",)
ADAPTS = True
