"""The machinery of `speed.py`, and in `jobs` one module for each thing that it times."""
