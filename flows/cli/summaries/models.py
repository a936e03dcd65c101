"""Summaries of models, and of what they found."""

from typing import TYPE_CHECKING

from camoflow.components.reports.metric_names import heading
from camoflow.flows.cli.output import grid, say, show_findings
from camoflow.flows.cli.summaries.counting import found_in_words
from camoflow.flows.cli.summaries.scores import show_metrics

if TYPE_CHECKING:
    from camoflow.components.survey.outputs import Predicted
    from camoflow.flows.discovery import Discovered
    from camoflow.flows.judging.retraining import Comparison
    from camoflow.flows.steps.distil import Distilled
    from camoflow.flows.steps.export_model import ExportedModel
    from camoflow.flows.steps.import_model import Imported
    from camoflow.flows.steps.models import Catalogue
    from camoflow.flows.steps.refit import Refitted
    from camoflow.flows.training.registration import Trained
    from camoflow.infra.tracking.decisions import Decision

_BEST_VALIDATION = "best_validation_"


def show_catalogue(catalogue: "Catalogue") -> None:
    rows = [
        (name, a["task"], a.get("finds"), a["parameters"] and f"{a['parameters']:,}")
        for name, a in catalogue.architectures.items()
    ]
    say(grid(["architecture", "task", "finds", "parameters"], rows), "")
    registered = [(m.name, m.version, m.architecture, ", ".join(m.aliases)) for m in catalogue.registered]
    say(grid(["model", "version", "architecture", "aliases"], registered) if registered else "No trained models yet.")


def show_trained(trained: "Trained") -> None:
    show_metrics({trained.reference: {_in_words(key): value for key, value in trained.metrics.items()}})
    work = "An earlier run had done this already" if trained.reused else "Trained"
    say(f"{work}: the model is registered as {trained.reference}.", f"Its curves, after `camoflow up`: {trained.link}")
    show_comparison(trained.comparison, trained.reference)


def show_distilled(distilled: "Distilled") -> None:
    lessons = f"{distilled.objects} objects that {distilled.teacher} finds in {distilled.scenes} photos"
    if distilled.reused:
        say(f"{distilled.reference} has learned from the {lessons} already.")
    else:
        say(f"Learned from the {lessons}. The small detector is {distilled.reference}.")
    if distilled.agreement is not None:
        say(f"On held-out photos, it scores an AP50 of {distilled.agreement:.2f} against its teacher's boxes.")
    show_comparison(distilled.comparison, distilled.reference)
    say(f"To use it: camoflow count {distilled.name} FOOTAGE --out DIR")


def show_refitted(refitted: "Refitted") -> None:
    answers = f"{refitted.right} right and {refitted.wrong} wrong boxes"
    if refitted.reused:
        say(f"{refitted.reference} has learned from these {answers} already.")
    else:
        say(f"Learned from {answers}. The detector is {refitted.reference}.")
    if refitted.metrics["trust_in_answers"] < 1:
        say("Similar boxes got different answers, so the answers count for less. The view `checked` shows them.")
    show_comparison(refitted.comparison, refitted.reference)


def _in_words(training_figure: str) -> str:
    if training_figure.startswith(_BEST_VALIDATION):
        return f"validation {heading(training_figure.removeprefix(_BEST_VALIDATION))}"
    return training_figure.replace("_", " ")


def show_comparison(comparison: "Comparison | None", new: str) -> None:
    if comparison is None:
        return
    if comparison.photos:
        say("", f"On {comparison.photos} labelled photos:")
        show_metrics({f"before ({comparison.previous})": comparison.before, f"after ({new})": comparison.after})
    say(comparison.in_words)


def show_predicted(predicted: "Predicted | Discovered", format: str | None = None) -> None:
    show_findings(predicted.findings)
    say(f"{found_in_words(predicted)} The results are in {predicted.out}.")
    if predicted.sightings:
        say("An item is sighted in many frames. `camoflow count` counts each item once.")
    if predicted.by_class:
        say(grid(["kind", "sightings" if predicted.frames else "objects"], predicted.by_class.items()))
    if format:
        from camoflow.components.datasets.ingest.listing import FOR_LABELLING  # `--help` must not wait for NumPy

        say(f"The photos with their boxes as {format} labels are in {predicted.out / FOR_LABELLING}.")


def show_discovered(found: "Discovered") -> None:
    show_predicted(found)
    say(f"The detector is {found.model}; it keeps boxes that score {found.threshold:.2f} or more.")
    show_comparison(found.comparison, found.model)


def show_exported_model(exported: "ExportedModel") -> None:
    if exported.format == "camoflow":
        size = f"{exported.bytes / 1e6:,.1f} MB"
        say(f"Wrote {exported.out} ({size}). `predict`, `import-model` and `camoflow.load` accept it, offline.")
        return
    side, difference = exported.input_side, exported.largest_difference
    size = f"{side}×{side}" if side else "height×width"
    say(f"Wrote {exported.out}. It takes 1×{size}×3 uint8 RGB, and is within {difference:.1e} of PyTorch.")


def show_imported(imported: "Imported") -> None:
    work = "This file had been imported before" if imported.reused else "Imported"
    say(f"{work}: the {imported.architecture} model is registered as {imported.reference}.")
    if not imported.knows_training_photos:
        say("It has no record of its training photos, so `evaluate` cannot check for leaks.")
        say("If you have those photos, import it again with --trained-on.")
    show_comparison(imported.comparison, imported.reference)


def show_decision(decision: "Decision") -> None:
    if decision.champion is None:
        say(f"There is no champion, so '{decision.name}' means its newest version: {decision.reason}.")
        return
    verb = "is now" if decision.action in ("promoted", "rolled_back") else "is still"
    say(f"The champion {verb} {decision.name}@{decision.champion}: {decision.reason}.")
