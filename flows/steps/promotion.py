"""`promote` and `rollback`, and the decision that each night ends with."""

from collections.abc import Sequence
from dataclasses import replace

from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.scoring.promotion import MIN_PHOTOS, Judgement, judge, per_photo
from camoflow.components.training.data import NEGATIVE
from camoflow.flows.data import open_data
from camoflow.flows.predictor import Predictor, open_model
from camoflow.flows.steps.evaluate import score_dataset
from camoflow.infra.decisions import Decision, decisions, record, rollback_target
from camoflow.infra.registry import RegisteredModel, Registry
from camoflow.infra.tracking import Run, Tracker
from camoflow.infra.workspace import Workspace, uses_store


def promote(workspace: Workspace, model: str) -> Decision:
    """Make `name@version` the champion by hand. A bare name means its newest version."""
    registry = Registry(Tracker(workspace))
    found = registry.find(model)
    chosen = found if "@" in model else registry.versions(found.name)[-1]
    if registry.champion(chosen.name) == chosen:
        raise CamoflowError(f"{chosen.reference} is the champion already.")
    return _decide(registry, chosen, Judgement(True, "promoted by hand", {}))


def rollback(workspace: Workspace, name: str) -> Decision:
    """Undo the last promotion that has not been undone."""
    registry = Registry(Tracker(workspace))
    name = registry.find(name).name
    current, target = registry.champion(name), rollback_target(workspace.store, name)
    if target is None:
        raise CamoflowError(
            f"'{name}' has no earlier champion to go back to. `camoflow promote {name}@VERSION` picks any."
        )
    decision = Decision(name, "rolled_back", target, current.version if current else None, None, "rolled back by hand")
    registry.crown(name, target)
    record(workspace.store, decision)
    return decision


@uses_store
def consider(workspace: Workspace, model: str, fixed_variants: Sequence[str] = (), device: str = "auto") -> Decision:
    """Promote `model` if it beats the champion on validation data that neither trained on. Each is considered once."""
    registry = Registry(Tracker(workspace))
    candidate = registry.find(model)
    history = decisions(workspace.store, candidate.name)
    if history and history[-1].action == "promoted" and _is_unfinished(history[-1], registry):
        registry.crown(candidate.name, history[-1].champion or 0)
    for decision in history:
        if decision.candidate_run == candidate.run_id:
            return decision
    champion = registry.champion(candidate.name)
    new = open_model(workspace, candidate.reference, device)
    held_out = [s for s in new.seen if s.split == "validation" and not s.edits and not s.synthesis]
    real = [sample for sample in held_out if sample.note != NEGATIVE]
    if candidate.task == "boxes" and len(real) < MIN_PHOTOS:
        reason = (
            f"{len(real)} validation photos have reviewed real boxes, and {MIN_PHOTOS} are needed to judge a detector"
        )
        return _decide(registry, candidate, Judgement(False, reason, {}))
    if champion is None:
        return _decide(registry, candidate, Judgement(True, "there was no champion", {}))

    rivals = (new, open_model(workspace, champion.reference, device))
    variants = [
        sample for data in fixed_variants for sample in open_data(workspace, data).dataset.samples if sample.edits
    ]
    metric = "errors" if candidate.task == "boxes" else "s_measure"
    scores = _compare(workspace, rivals, [*real, *variants], metric)
    salient = _compare(workspace, rivals, [sample for sample in held_out if sample.note == NEGATIVE], "salient_flagged")
    return _decide(registry, candidate, judge(metric, metric == "s_measure", scores, salient))


def _compare(
    workspace: Workspace, rivals: tuple[Predictor, Predictor], samples: Sequence[Sample], metric: str
) -> tuple[dict[str, float], dict[str, float]]:
    renamed = [replace(sample, name=sample.identity) for sample in samples]
    trained_on = [sample for rival in rivals for sample in rival.seen if sample.split == "train"]
    leaks = find_leaks(renamed, trained_on, workspace.store.blobs)
    fair = Dataset("boxes" if metric == "errors" else "masks", tuple(s for s in renamed if leaks.is_clean(s.name)))
    if not fair.samples:
        return {}, {}
    new, old = (
        per_photo(fair.samples, score_dataset(workspace, r, fair, metric == "salient_flagged"), metric) for r in rivals
    )
    return new, old


def _is_unfinished(promotion: Decision, registry: Registry) -> bool:
    """Recorded, by a process that died before it could move the alias."""
    marked = registry.client.get_run(str(promotion.candidate_run)).data.tags.get("promotion")
    champion = registry.champion(promotion.name)
    return not marked and (champion and champion.version) == promotion.previous


def _decide(registry: Registry, candidate: RegisteredModel, judgement: Judgement) -> Decision:
    champion = registry.champion(candidate.name)
    previous = champion.version if champion else None
    decision = Decision(
        candidate.name,
        "promoted" if judgement.promote else "kept",
        candidate.version if judgement.promote else previous,
        previous,
        candidate.run_id,
        judgement.reason,
        judgement.figures,
    )
    record(registry.tracker.workspace.store, decision)
    if judgement.promote:
        registry.crown(candidate.name, candidate.version)
    figures = {
        f"promotion/{name}/{part}": x for name, found in judgement.figures.items() for part, x in vars(found).items()
    }
    Run(registry.client, candidate.run_id).log_metrics(figures)
    registry.client.set_tag(candidate.run_id, "promotion", f"{decision.action}: {decision.reason}")
    return decision
