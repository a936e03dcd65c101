"""What MLflow shows on a model version's page: its test scores, its data, and what was decided about it."""

import re
from collections import defaultdict
from collections.abc import Mapping

from camoflow.components.reports.metric_names import headline_keys
from camoflow.components.reports.tables import markdown_text
from camoflow.infra.tracking.decisions import History
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Run

IMPORT_STEP = "import"  # the step of a run whose model came in a file
_EVALUATION_TAG = "evaluated on "
_IS_HEADLINE = re.compile(r"\d ")
_OUTCOMES = {
    "promoted": "promoted",
    "kept": "not promoted",
    "made_default": "made the default",
    "kept_default": "not made the default",
}
# Each with its place among its job's, and a name that is short enough for a table's column.
_HEADLINE_NAMES = {
    "s_measure": (1, "S"),
    "hidden_objects_flagged": (2, "hidden found"),
    "added_objects_flagged": (3, "added flagged"),
    "salient_objects_flagged": (4, "salient flagged"),
    "ap50": (1, "AP50"),
    "recall": (2, "recall"),
    "corloc_all": (3, "precision"),
}
_VALIDATION_NOTE = (
    "Compare models by the numbered metrics, which are test scores. The validation figures only choose an epoch, "
    "and do not compare between models that were trained on different data."
)


def headline_metrics(label: str, metrics: Mapping[str, float]) -> dict[str, float]:
    """The few of a test set's metrics that matter most. MLflow sorts by name, so a number puts them first."""
    headline = {}
    for key in headline_keys(metrics):
        rank, name = _HEADLINE_NAMES[key]
        headline[f"{rank} {name} on {label}"] = round(metrics[key], 4)
    return headline


def note_evaluation(registry: Registry, model: RegisteredModel, evaluation: Run, labels: list[str]) -> None:
    """Copy an evaluation's headline scores to the training run, which a version's page leads to, and link them."""
    scores = _headline_of(evaluation)
    training = registry.run_of(model)
    if not scores.items() <= _headline_of(training).items():
        training.log_metrics(scores)
    training.set_tags({f"{_EVALUATION_TAG}{label}": evaluation.id for label in labels})
    training.describe(_VALIDATION_NOTE)
    update_card(registry, model)


def update_card(registry: Registry, model: RegisteredModel) -> None:
    """Call this after a version was registered, scored or decided about."""
    training = registry.run_of(model)
    scores = {name: f"{value:.3f}" for name, value in sorted(_headline_of(training).items())}
    lines = [f"- {markdown_text(name.partition(' ')[2])}: **{value}**" for name, value in scores.items()]
    if not lines:
        lines = [f"- Not scored yet: `camoflow evaluate {model.reference} --data DATA`"]

    # The list of versions has room for little more than the first metric.
    tags = {name: value for name, value in scores.items() if name.startswith("1 ")}
    decision = History(registry, model.name).about(model, "promoted", "kept", "made_default", "kept_default")
    if decision:
        tags["decision"] = _OUTCOMES[decision.action]
        lines.append(f"- **{tags['decision'].capitalize()}** on {decision.made[:10]}: {markdown_text(decision.reason)}")
    if training.tags.get("step") == IMPORT_STEP:
        lines.append("- Imported from a file")
    else:
        lines.append(f"- Trained on {markdown_text(', '.join(registry.datasets_of(model)))}")
    test_sets = defaultdict(list)
    for tag, run_id in sorted(training.tags.items()):
        if tag.startswith(_EVALUATION_TAG):
            test_sets[run_id].append(tag.removeprefix(_EVALUATION_TAG))
    for run_id, labels in test_sets.items():
        title = markdown_text(f"All scores and worst cases on {', '.join(labels)}")
        lines.append(f"- [{title}]({registry.tracker.page_of(run_id)})")
    registry.describe(model, "\n".join(lines), tags)


def _headline_of(run: Run) -> dict[str, float]:
    return {name: value for name, value in run.metrics.items() if _IS_HEADLINE.match(name)}
