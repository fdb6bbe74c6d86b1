"""`--help`, beside that of the Hub's own command line."""

from pathlib import Path

from timing.case import PRINTED, Case, Job


def prepare(inputs: Path, size: None) -> str:
    return ""


def hub_command(inputs: Path) -> None:
    from huggingface_hub.cli.hf import app

    app(["--help"])


def outcome(inputs: Path, out: Path) -> str:
    if "Usage:" not in (out / PRINTED).read_text("utf-8"):
        raise RuntimeError("No usage was printed.")
    return "usage"


JOB = Job(
    {"small": None}, prepare, [Case("`--help`", lambda _: ["--help"], None, {"`hf --help`": hub_command}, outcome)]
)
