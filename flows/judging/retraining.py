"""Registering a model under a name that is in use: the better version is the one that the name means."""

from dataclasses import dataclass, field, replace

from camoflow.components.datasets.foreign_photos import UNRECORDED
from camoflow.components.errors import CamoflowError
from camoflow.components.scoring.evaluation import DatasetScores
from camoflow.components.scoring.promotion import is_worse
from camoflow.flows.inputs.predictor import open_registered
from camoflow.flows.judging.contest import Rivals
from camoflow.infra.retention.holds import update_hold
from camoflow.infra.tracking.decisions import Decision, History, record
from camoflow.infra.tracking.registry import RegisteredModel, Registry


@dataclass(frozen=True)
class Comparison:
    """A new version against the one that its name meant before."""

    previous: str
    default: str  # what the name means now
    reason: str
    photos: int = 0
    before: dict[str, float] = field(default_factory=dict)  # the previous version's scores on those photos
    after: dict[str, float] = field(default_factory=dict)

    @property
    def in_words(self) -> str:
        name = self.default.partition("@")[0]
        if self.default == self.previous:
            return f"'{name}' still means {self.default}: {self.reason}."
        return (
            f"'{name}' now means {self.default}: {self.reason}. `camoflow rollback {name}` returns to {self.previous}."
        )


def register(
    registry: Registry,
    candidate: RegisteredModel,
    device: str,
    leave_champion: bool = False,
    needs_comparison: bool = False,
) -> tuple[RegisteredModel, Comparison | None]:
    """Make `candidate`, which has no version yet, the newest of its name.

    It becomes the default unless it scores worse than the previous one. It never replaces a champion that was
    promoted; and with `leave_champion` it replaces none, nor is it compared with one. With `needs_comparison`, it does
    not become the default if the two could not be compared.
    """
    history = History(registry, candidate.name)
    is_new_run = not history.versions or history.versions[-1].run_id != candidate.run_id
    if not (history.versions and is_new_run) or (leave_champion and history.champion):
        registered = registry.register(candidate)
        update_hold(registry, candidate.name)
        return registered, None

    # Judging comes first, because without a champion the name means a version as soon as that is registered.
    previous = history.default
    comparison, is_better = _compare(registry, candidate, previous, device)
    lacks_comparison = needs_comparison and not comparison.photos
    becomes_default = is_better and not lacks_comparison and not history.champion_was_chosen
    if not becomes_default and history.champion is None:
        registry.set_champion(previous.name, previous.version)
    registered = registry.register(candidate)
    default = registered if becomes_default else previous
    if lacks_comparison:
        advice = f"`camoflow promote {registered.reference}` replaces it"
        comparison = replace(comparison, reason=f"{comparison.reason}; {advice}")
    elif is_better and not becomes_default:
        advice = f"a champion stays until `camoflow promote {registered.reference}` replaces it"
        comparison = replace(comparison, reason=f"{comparison.reason}, but {advice}")
    if not history.champion_was_chosen:
        decision = Decision(
            name=candidate.name,
            action="made_default" if becomes_default else "kept_default",
            champion=default.version,
            previous=previous.version,
            candidate_run=candidate.run_id,
            reason=comparison.reason,
        )
        record(registry.workspace.store, decision)
    if becomes_default and history.champion:
        registry.set_champion(registered.name, registered.version)
    update_hold(registry, candidate.name)
    return registered, replace(comparison, default=default.reference)


def _compare(
    registry: Registry, candidate: RegisteredModel, previous: RegisteredModel, device: str
) -> tuple[Comparison, bool]:
    """The comparison, and whether nothing speaks for the previous version."""

    def unjudged(reason: str) -> tuple[Comparison, bool]:
        return Comparison(previous.reference, previous.reference, reason), True

    if candidate.task != previous.task:
        return unjudged(f"{previous.reference} does another job")
    workspace = registry.workspace
    try:
        rivals = Rivals(
            workspace, open_registered(registry, candidate, device), open_registered(registry, previous, device)
        )
        if rivals.difference_in_kinds:
            return unjudged(rivals.difference_in_kinds)
        contest, which = rivals.on_unseen(rivals.validation_photos()), "that neither trained on"
        if not contest.samples:
            contest, which = rivals.on_training_photos(), "that the new version trained on"
        salient = rivals.on_unseen(rivals.validation_photos(salient=True), salient=True)
    except CamoflowError as error:
        return unjudged(f"the two could not be compared ({str(error).rstrip('.')})")
    if not contest.samples and UNRECORDED in rivals.new.seen:
        return unjudged("the new version has no record of its training photos, so the two cannot be compared fairly")
    if not contest.samples:
        return unjudged("there are no real labels to judge the two on")
    after, before = _headline(contest.new, salient.new), _headline(contest.old, salient.old)
    worse = is_worse(after, before)
    reason = f"the new version scores {'worse' if worse else 'at least as well'} on real photos {which}"
    return Comparison(previous.reference, previous.reference, reason, len(contest.samples), before, after), not worse


def _headline(scores: DatasetScores, salient: DatasetScores) -> dict[str, float]:
    metrics = {name: value for name, value in scores.all_images.metrics.items() if name in ("s_measure", "ap50")}
    if "s_measure" not in metrics:
        metrics["errors"] = int(sum(row["errors"] for row in scores.per_image.values()))
    for kind, own in scores.all_images.by_class.items():
        if "ap50" in own:
            metrics[f"ap50 of {kind}"] = own["ap50"]
    if "salient_flagged" in salient.all_images.metrics:
        metrics["salient_flagged"] = salient.all_images.metrics["salient_flagged"]
    return metrics
