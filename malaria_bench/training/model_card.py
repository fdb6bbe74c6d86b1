"""What a run's page on the Hub says."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from malaria_bench.formats.escaping import for_markdown
from malaria_bench.training.detectors import DETECTORS
from malaria_bench.training.run import RunRecord


def model_card(record: RunRecord, repo: str) -> str:
    run = record.provenance
    data = [("Training", used) for used in run.trained_on]
    data += [("Target", run.target)] if run.target else []
    data += [("Count threshold", used) for used in record.threshold_fitted_on]
    templates = Environment(
        loader=PackageLoader("malaria_bench.training"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["text"] = lambda value: for_markdown(str(value))
    classes = [record.classes.names[category - 1] for category in record.classes.scored]
    return templates.get_template("model_card.md").render(
        record=record, run=run, classes=classes, data=data, repo=repo, needs_plugin=run.detector not in DETECTORS
    )
