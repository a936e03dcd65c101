"""The decision that each night ends with: does its model replace the champion?"""

from collections.abc import Sequence

from camoflow.components.datasets.foreign_photos import UNRECORDED
from camoflow.components.scoring.promotion import MIN_PHOTOS, Judgement, judge
from camoflow.flows.inputs.data import open_data
from camoflow.flows.inputs.predictor import open_registered
from camoflow.flows.judging.contest import Rivals, validation_photos
from camoflow.infra.retention.holds import update_hold
from camoflow.infra.tracking.cards import update_card
from camoflow.infra.tracking.decisions import Decision, History, record
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Run, Tracker
from camoflow.infra.workspace import Workspace, uses_store


@uses_store
def consider(workspace: Workspace, model: str, fixed_variants: Sequence[str] = (), device: str = "auto") -> Decision:
    """Promote `model` if it beats the champion on validation data that neither trained on. Each is judged once."""
    registry = Registry(Tracker(workspace))
    candidate = registry.find(model)
    _finish_interrupted_promotion(registry, History(registry, candidate.name))
    history = History(registry, candidate.name)
    champion = history.champion.version if history.champion else None

    def nothing_changes(reason: str) -> Decision:
        return Decision(candidate.name, "kept", champion, champion, candidate.run_id, reason)

    if earlier := history.about(candidate, "promoted", "kept"):
        if earlier.champion == champion:
            return earlier
        verdict = "promoted" if earlier.action == "promoted" else "passed over"
        return nothing_changes(f"{candidate.reference} was {verdict} before, and the champion has changed since")
    if history.is_held:  # not recorded, so that it can be judged after a release
        return nothing_changes(f"it is {held_until(candidate.name)}")
    return decide(registry, history, candidate, _judge(registry, candidate, history.champion, fixed_variants, device))


def _judge(
    registry: Registry,
    candidate: RegisteredModel,
    champion: RegisteredModel | None,
    fixed_variants: Sequence[str],
    device: str,
) -> Judgement:
    from camoflow.components.checkpoint import CodeChanged

    workspace = registry.workspace
    new = open_registered(registry, candidate, device)
    real = validation_photos(new)
    if candidate.task == "boxes" and len(real) < MIN_PHOTOS:
        shortage = f"{len(real)} validation photos have reviewed real boxes, and {MIN_PHOTOS} are needed"
        return Judgement(False, f"{shortage} to judge a detector")
    if champion is None:
        return Judgement(True, "there was no champion")
    if champion.task != candidate.task:
        return Judgement(False, f"{champion.reference} does another job, so the two cannot be compared")
    generated = [open_data(workspace, data).dataset for data in fixed_variants]
    variants = [sample for dataset in generated for sample in dataset.samples if sample.edits]
    metric = "errors" if candidate.task == "boxes" else "s_measure"
    advice = f"`camoflow promote {candidate.reference}` replaces it"
    try:
        rivals = Rivals(workspace, new, open_registered(registry, champion, device))
        if rivals.difference_in_kinds:
            return Judgement(False, f"{rivals.difference_in_kinds}, so the two cannot be compared; {advice}")
        if UNRECORDED in rivals.old.seen:
            return Judgement(False, f"{champion.reference} has no record of its training photos to judge by; {advice}")
        scores = rivals.on_unseen([*real, *variants]).paired(metric)
        salient = rivals.on_unseen(rivals.validation_photos(salient=True), salient=True).paired("salient_flagged")
    except CodeChanged:
        return Judgement(False, f"the code of {champion.reference} has changed, so it cannot be run; {advice}")
    return judge(metric, metric == "s_measure", scores, salient if rivals.know_salient_photos else None)


def decide(registry: Registry, history: History, candidate: RegisteredModel, judgement: Judgement) -> Decision:
    champion = history.champion.version if history.champion else None
    previous = champion
    if judgement.promote and history.default != candidate:
        previous = history.default.version
    decision = Decision(
        name=candidate.name,
        action="promoted" if judgement.promote else "kept",
        champion=candidate.version if judgement.promote else champion,
        previous=previous,
        candidate_run=candidate.run_id,
        reason=judgement.reason,
        figures=judgement.figures,
    )
    record(registry.workspace.store, decision)
    _carry_out(registry, decision)
    update_card(registry, candidate)
    return decision


def _carry_out(registry: Registry, decision: Decision) -> None:
    if decision.action == "promoted" and decision.champion:
        registry.set_champion(decision.name, decision.champion)
    update_hold(registry, decision.name)
    run = Run(registry.client, str(decision.candidate_run))
    for name, difference in decision.figures.items():
        run.log_metrics({f"promotion/{name}/{part}": value for part, value in vars(difference).items()})
    registry.client.set_tag(run.id, "promotion", f"{decision.action}: {decision.reason}")


def _finish_interrupted_promotion(registry: Registry, history: History) -> None:
    """A process may die between recording a promotion and carrying it out. The run's tag is written last."""
    if history.decisions and (last := history.decisions[-1]).action == "promoted":
        tags = registry.client.get_run(str(last.candidate_run)).data.tags
        if "promotion" not in tags:
            _carry_out(registry, last)


def held_until(name: str) -> str:
    return f"held until `camoflow release {name}`"
