"""Builds `m5-simulated`: the real IML fields as HCM 1000x, and five simulated views of each.

usage: python benchmarks/simulated_set.py [--root DIR]

`iml` must be built in that root.
"""

import argparse
import tempfile
from pathlib import Path

import malaria_bench
from malaria_bench.synthetic.microscope_tree import simulate_tree

SEVERITY = 1.0


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--root", type=Path)
    root = parser.parse_args().root
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) / "six-views"
        simulate_tree("iml", tree, severity=SEVERITY, root=root)
        print(malaria_bench.build("m5", tree, save_as="m5-simulated", root=root).folder)


if __name__ == "__main__":
    main()
