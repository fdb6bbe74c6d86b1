"""Times each job through the command line and Python, beside its best peer, and prints one Markdown table.

    pip install --no-deps --target /tmp/peers ultrafast-pycocotools
    python benchmarks/speed.py --peers /tmp/peers [JOB...]

docs/benchmarks.md gives the method.
"""

import argparse
import compileall
import os
import tempfile
from importlib import import_module
from pathlib import Path

from timing.measure import measure_job
from timing.table import heading, rows

import malaria_bench

JOBS = ("help", "build", "load", "transfer", "train", "predict", "eval", "leaderboard", "plot")
SIZES = ("small", "large", "huge")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)} (default: all)")
    parser.add_argument("--size", action="append", choices=SIZES, help="may repeat (default: small and large)")
    parser.add_argument(
        "--seconds", type=float, default=3, help="a comparison is repeated until it has taken this long"
    )
    parser.add_argument("--all-peers", action="store_true", help="also time the other yardsticks, such as pycocotools")
    parser.add_argument("--peers", type=Path, help="a folder that peers are installed in")
    cache = Path(tempfile.gettempdir(), "malaria-bench-speed")
    parser.add_argument("--folder", type=Path, default=cache, help="keeps the inputs (default: %(default)s)")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no job is called {min(unknown)}; choose from {', '.join(JOBS)}")
    return options


def main() -> None:
    options, here = parse(), Path(__file__).resolve().parent
    paths = [here, options.peers and options.peers.resolve(), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))
    os.environ.pop("MALARIA_BENCH_ROOT", None)
    for code in malaria_bench.__path__[0], here / "timing":
        compileall.compile_dir(code, quiet=1)  # as installing does, and has done for the peers
    print(heading(), flush=True)
    for name in options.jobs or JOBS:
        job = import_module(f"timing.jobs.{name}").JOB
        for size in filter(job.sizes.__contains__, options.size or SIZES[:2]):
            inputs = options.folder.resolve() / f"{name}-{size}"
            for comparison in measure_job(job, size, inputs, options.seconds, options.all_peers):
                print(*rows(comparison), sep="\n", flush=True)


if __name__ == "__main__":
    main()
