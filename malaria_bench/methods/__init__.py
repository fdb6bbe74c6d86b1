"""Ways to train a detector, each a short composition of the steps in `training`."""
