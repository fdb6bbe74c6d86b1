"""The whole report with its intervals, beside COCO scorers that compute AP alone, from JSON."""

import json
from importlib import import_module
from pathlib import Path

from timing.case import PRINTED, Case, Job, Script, timed


def prepare(inputs: Path, fields: int) -> str:
    from timing.made_up import write_test_set

    return write_test_set(inputs, fields)


def _evaluate(predictions: Path) -> None:
    from malaria_bench import evaluate

    with timed():
        report = evaluate(predictions, predictions.with_name("truth.json"))
    print(json.dumps(report))


def from_parquet(inputs: Path) -> None:
    _evaluate(inputs / "predictions.parquet")


def from_json(inputs: Path) -> None:
    _evaluate(inputs / "predictions.json")


def _coco_ap(package: str, inputs: Path) -> None:
    from timing.by_hand import precision

    coco, cocoeval = import_module(f"{package}.coco").COCO, import_module(f"{package}.cocoeval").COCOeval
    with timed():
        ap = precision(cocoeval, coco(str(inputs / "truth.json")), str(inputs / "predictions.json")).mean()
    print(json.dumps({"ap": ap}))


def ultrafast(inputs: Path) -> None:
    _coco_ap("ultrafast_pycocotools", inputs)


def pycocotools(inputs: Path) -> None:
    _coco_ap("pycocotools", inputs)


def outcome(inputs: Path, out: Path) -> str:
    return f"AP {json.loads((out / PRINTED).read_text().splitlines()[-1])['ap']:.7f}"


def _case(kind: str, python: Script) -> Case:
    def command(inputs: Path) -> list[object]:
        return ["eval", inputs / f"predictions.{kind.lower()}", "--data", inputs / "truth.json", "--json"]

    peers = {"ultrafast-pycocotools": ultrafast, "pycocotools": pycocotools}
    return Case(f"`eval`, {kind}", command, python, peers, outcome)


# The large size is Chittagong-2's.
JOB = Job(
    {"small": 96, "large": 1883, "huge": 18830}, prepare, [_case("Parquet", from_parquet), _case("JSON", from_json)]
)
