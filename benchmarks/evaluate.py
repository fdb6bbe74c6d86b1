"""Times `malaria-bench eval` beside pycocotools and ultrafast-pycocotools, as whole processes.

    pip install --no-deps --target /tmp/peers ultrafast-pycocotools
    python benchmarks/evaluate.py --peers /tmp/peers

We compute the whole report with its intervals; the peers compute AP alone, with the cap on detections lifted.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import malaria_bench
from malaria_bench.core.progress import track

FIELDS, FIELDS_PER_SAMPLE, PARASITES_PER_FIELD, FALSE_ALARMS_PER_FIELD = 1883, 12, 45, 218
FASTEST_PEER = "ultrafast-pycocotools"

OURS = "import json, sys, malaria_bench; print(json.dumps(malaria_bench.evaluate(*sys.argv[1:])))"
PEER = """
import json, sys
from {package}.coco import COCO
from {package}.cocoeval import COCOeval
truth = COCO(sys.argv[2])
scorer = COCOeval(truth, truth.loadRes(sys.argv[1]), "bbox")
scorer.params.maxDets = {caps}
if {one_area}:
    scorer.params.areaRng, scorer.params.areaRngLbl = [[0, 1e10]], ["all"]
scorer.evaluate()
scorer.accumulate()
print(json.dumps({{"ap": scorer.eval["precision"][..., 0, -1].mean()}}))
"""


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    ap: float


def draw_workload(folder: Path, scale: int) -> None:
    """Chittagong-2's size, times `scale`: 85,000 parasites and 490,000 detections, most of them faint false alarms."""
    import numpy as np

    from malaria_bench.core.detections import Detections
    from malaria_bench.core.labels import Classes, Field, Objects
    from malaria_bench.formats.coco import format_coco
    from malaria_bench.formats.submissions import write_submission

    random = np.random.default_rng(0)

    def boxes(count: int) -> np.ndarray:
        return random.uniform((600, 100, 30), (3400, 2900, 60), (count, 3))[:, [0, 1, 2, 2]].round(2)

    samples = np.arange(FIELDS * scale) // FIELDS_PER_SAMPLE
    loads = random.lognormal(size=samples[-1] + 1)[samples]
    fields, parts = [], []
    for image_id, count in enumerate(random.poisson(PARASITES_PER_FIELD * loads / loads.mean()).tolist(), 1):
        objects = Objects(boxes(count), np.ones(count, np.int64), np.zeros(count, bool))
        names = {"file_name": f"{image_id}.jpg", "sample_id": f"p{samples[image_id - 1]}"}
        fields.append(Field(image_id=image_id, width=4032, height=3024, objects=objects, **names))
        seen = objects.boxes[: random.binomial(count, 0.93)]
        found = np.concatenate([random.normal(seen, 3.5).round(2), boxes(FALSE_ALARMS_PER_FIELD)])
        scores = np.concatenate([random.beta(5, 2, len(seen)), random.beta(1, 7, FALSE_ALARMS_PER_FIELD)]).round(8)
        parts.append((np.full(len(found), image_id), np.ones(len(found), np.int64), found, scores))
    detections = Detections(*map(np.concatenate, zip(*parts, strict=True)))
    write_submission(folder / "predictions.json", detections, fields, Classes(("parasite",)))
    (folder / "truth.json").write_bytes(format_coco(fields, ["parasite"]))


def prepare(scratch: Path, given: Path | None, scale: int) -> dict[str, str]:
    """The truth, and the same predictions as JSON and as Parquet."""
    from malaria_bench.formats.submissions import write_submission
    from malaria_bench.scoring.evaluate import open_truth, score_file

    if given is None:
        draw_workload(scratch, scale)
    folder, parquet = given or scratch, scratch / "predictions.parquet"
    scored = score_file(folder / "predictions.json", open_truth(folder / "truth.json"))
    write_submission(parquet, scored.detections, scored.truth.fields, scored.truth.classes)
    return {"truth": str(folder / "truth.json"), "JSON": str(folder / "predictions.json"), "Parquet": str(parquet)}


def contenders(files: dict[str, str], with_pycocotools: bool) -> dict[str, list[str]]:
    def peer(package: str, caps: list[int], one_area: bool) -> list[str]:
        return ["-c", PEER.format(package=package, caps=caps, one_area=one_area), files["JSON"], files["truth"]]

    commands = {}
    for kind in "Parquet", "JSON":
        commands[f"`eval`, {kind}"] = ["-m", "malaria_bench", "eval", files[kind], "--data", files["truth"], "--json"]
        commands[f"`evaluate()`, {kind}"] = ["-c", OURS, files[kind], files["truth"]]
    commands[FASTEST_PEER] = peer("ultrafast_pycocotools", [10**5], True)
    commands[f"{FASTEST_PEER}, COCO's four size ranges"] = peer("ultrafast_pycocotools", [1, 10, 10**5], False)
    if with_pycocotools:
        commands["pycocotools"] = peer("pycocotools", [10**5], True)
    return commands


def run(arguments: list[str], peers: Path | None) -> Timing:
    environment = os.environ | ({"PYTHONPATH": str(peers)} if peers else {})
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("A contender failed. Are pycocotools and ultrafast-pycocotools installed, or in --peers?")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Timing(seconds, usage.ru_utime + usage.ru_stime, megabytes, json.loads(output.splitlines()[-1])["ap"])


def measure(commands: dict[str, list[str]], repeats: int, peers: Path | None) -> dict[str, Timing]:
    """Medians, with the contenders taking turns. pycocotools runs once."""
    turns = [name for turn in range(repeats) for name in commands if not turn or name != "pycocotools"]
    timings = defaultdict(list)
    for name in track(turns, "Timing"):
        timings[name].append(run(commands[name], peers))
    return {name: Timing(*map(statistics.median, zip(*runs, strict=True))) for name, runs in timings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", type=Path, nargs="?", help="holds truth.json and predictions.json (default: drawn)")
    parser.add_argument("tenfold", type=Path, nargs="?", help="the same at ten times the size (default: drawn)")
    parser.add_argument("--peers", type=Path, help="the folder that ultrafast-pycocotools is installed in")
    parser.add_argument("--repeats", type=int, default=5, help="at the first size; the tenfold size runs once")
    parser.add_argument("--quick", action="store_true", help="leave out pycocotools and the tenfold size")
    options = parser.parse_args()

    compileall.compile_dir(malaria_bench.__path__[0], quiet=1)  # as installing does, and has done for the peers
    print("| Size | Scorer | Seconds | Against the fastest peer | CPU seconds | Peak MB | AP |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for scale, given in [(1, options.workload), (10, options.tenfold)][: 1 if options.quick else 2]:
        with tempfile.TemporaryDirectory() as scratch:
            # In another process, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                files = pool.submit(prepare, Path(scratch), given, scale).result()
            commands = contenders(files, with_pycocotools=scale == 1 and not options.quick)
            timings = measure(commands, options.repeats if scale == 1 else 1, options.peers)
        for name, (seconds, cpu_seconds, megabytes, ap) in timings.items():
            ratio = seconds / timings[FASTEST_PEER].seconds
            print(
                f"| {scale}× | {name} | {seconds:.2f} | {ratio:.2f}× | {cpu_seconds:.2f} | {megabytes:.0f} | {ap:.7f} |"
            )


if __name__ == "__main__":
    main()
