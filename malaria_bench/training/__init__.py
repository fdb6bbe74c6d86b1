"""The training loop, tiles, tiled prediction and run folders."""
