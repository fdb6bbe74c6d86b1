"""Test parasite AP50 against training time: `vanilla` beside torchvision's RetinaNet and Ultralytics' YOLO26n.

Each point is a `train`, `predict` and `eval` command, and is kept in --runs, so the benchmark resumes after a kill.
New points join those in the CSV file, from which the table is printed and the figure is drawn. The defaults take an
hour and a quarter. The datasets must be built, and the YOLOs need `pip install --no-deps ultralytics==8.4.190`.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import msgspec
import pandas as pd
from accuracy import SEEDS, VANILLA, Contender, Point, measure
from time_curves import draw, table

from malaria_bench.core.files import write_bytes
from malaria_bench.core.progress import note

HERE = Path(__file__).resolve().parent
POINTS, FIGURE = HERE / "accuracy-vs-time.csv", HERE.parent / "docs" / "images" / "accuracy-vs-time.png"
KEY = ["contender", "dataset", "seconds", "seed"]
RETINANET, YOLO = HERE / "peers" / "torchvision_retinanet.py", HERE / "peers" / "ultralytics_yolo.py"
CONTENDERS = {VANILLA.name: VANILLA} | {
    name: Contender(name, HERE / "peers" / f"{name}.toml", plugin)
    for name, plugin in [("retinanet-resnet18", RETINANET), ("yolo26n-resnet18", YOLO), ("yolo26n", YOLO)]
}


def from_weights(name: str, peer: str, weights: Path) -> Contender:
    """The peer's stock network, started from its makers' file."""
    settings = (f"backbone={json.dumps(str(weights.resolve()), ensure_ascii=False)}", "pretrained=true")
    return CONTENDERS[peer]._replace(name=name, settings=settings)


def read_points(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"dataset": str})


def add_points(path: Path, points: Iterable[Point]) -> None:
    """A point replaces an earlier one of the same run."""
    new = pd.DataFrame(map(msgspec.structs.asdict, points))
    every = pd.concat([read_points(path), new]) if path.exists() else new
    newest = every.drop_duplicates(KEY, keep="last").sort_values(KEY)
    write_bytes(path, newest.to_csv(index=False, lineterminator="\n").encode())


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("datasets", nargs="*", default=["iml", "thick-species", "lacuna"])
    add("--contenders", nargs="*", choices=CONTENDERS, default=list(CONTENDERS)[:3], help="give none to only draw")
    add("--times", nargs="+", type=int, default=[90, 180], metavar="SECONDS")
    add("--seeds", nargs="+", type=int, help="default: 0 1 2 for vanilla, and 0 for a peer")
    add("--split", choices=["test", "validation"], default="test", help="validation's CSV and figure go in --runs")
    add("--runs", type=Path, default=Path("runs"))
    add("--yolo-weights", type=Path, metavar="yolo26n.pt", help="adds YOLO26n, started from this file")
    add("--retinanet-weights", type=Path, metavar="FILE.pth", help="adds retinanet_resnet50_fpn, started from this")
    options = parser.parse_args()
    options.contenders = [CONTENDERS[name] for name in options.contenders]
    for name, peer, weights in [
        ("yolo26n-pretrained", "yolo26n", options.yolo_weights),
        ("retinanet-pretrained", "retinanet-resnet18", options.retinanet_weights),
    ]:
        if weights and not weights.is_file():
            parser.error(f"{weights} is not a file")
        options.contenders += [from_weights(name, peer, weights)] if weights else []
    if any(each.plugin == YOLO for each in options.contenders) and not importlib.util.find_spec("ultralytics"):
        parser.error("ultralytics is not installed: see --help, or leave YOLO out of --contenders")
    return options


def main() -> None:
    options, failed = parse(), []
    points, figure = (each if options.split == "test" else options.runs / each.name for each in (POINTS, FIGURE))
    for contender, seconds in product(options.contenders, options.times):
        for seed, dataset in product(options.seeds or (SEEDS if contender == VANILLA else [0]), options.datasets):
            title = f"{contender.name} on {dataset}, {seconds} s, seed {seed}"
            try:
                point = measure(options.runs, contender, dataset, seconds, seed, options.split)
            except subprocess.CalledProcessError:
                failed.append(title)  # the command has said why, and the other points are still worth having
            else:
                note(f"{title}: AP50 {point.ap50:.3f} after {point.steps:,} steps")
                add_points(points, [point])
    if points.exists():
        print(table(read_points(points)))
        draw(read_points(points), options.split, figure)
        note(f"Drew {figure} from {points}")
    if failed:
        sys.exit("\n".join(["These failed:", *failed]))


if __name__ == "__main__":
    main()
