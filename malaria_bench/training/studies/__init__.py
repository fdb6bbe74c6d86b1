"""Studies: grids of runs, from a TOML file to tables and figures."""
