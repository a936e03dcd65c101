"""`promote`, `rollback`, `hold` and `release`."""

from dataclasses import replace

from camoflow.components.errors import CamoflowError
from camoflow.components.scoring.promotion import Judgement
from camoflow.flows.judging.promotion import decide, held_until
from camoflow.infra.retention.holds import update_hold
from camoflow.infra.tracking.decisions import Action, Decision, History, record
from camoflow.infra.tracking.registry import RegisteredModel, Registry
from camoflow.infra.tracking.runs import Tracker
from camoflow.infra.workspace import Workspace, reads_store


@reads_store
def promote(workspace: Workspace, model: str) -> Decision:
    """Make `name@version` the champion by hand. A bare name means its newest version."""
    registry = Registry(Tracker(workspace))
    found = registry.find(model)
    history = History(registry, found.name)
    chosen = found if "@" in model else history.versions[-1]
    if history.champion == chosen and history.champion_was_chosen:
        raise CamoflowError(f"{chosen.reference} is the champion already.")
    return decide(registry, history, chosen, Judgement(True, "promoted by hand"))


@reads_store
def rollback(workspace: Workspace, name: str, hold: bool = False) -> Decision:
    """Make the previous default the champion. Each call goes back one more. With `hold`, it stays until `release`."""
    registry, history = _history_of(workspace, name)
    target = next((model for model in history.versions if model.version == history.rollback_target), None)
    if target is None:
        raise CamoflowError(
            f"'{history.name}' has no earlier champion or default to go back to. "
            f"`camoflow promote {history.name}@VERSION` picks any."
        )
    decision = _act(registry, history, "rolled_back", target, "rolled back by hand")
    if hold:
        held = _act(registry, History(registry, history.name), "held", target, held_until(history.name))
        return replace(decision, reason=f"{decision.reason}, and {held.reason}")
    return decision


@reads_store
def hold(workspace: Workspace, name: str) -> Decision:
    """Keep the version that `name` means now as its champion, whatever nights and retraining make, until `release`."""
    registry, history = _history_of(workspace, name)
    return _act(registry, history, "held", history.default, held_until(history.name))


@reads_store
def release(workspace: Workspace, name: str) -> Decision:
    """Let nights replace the champion of `name` again."""
    registry, history = _history_of(workspace, name)
    if not history.is_held:
        raise CamoflowError(f"The champion of '{history.name}' is not held.")
    return _act(registry, history, "released", history.default, "released, so a better model can replace it")


def _act(registry: Registry, history: History, action: Action, champion: RegisteredModel, reason: str) -> Decision:
    decision = Decision(history.name, action, champion.version, history.default.version, champion.run_id, reason)
    record(registry.workspace.store, decision)
    registry.set_champion(history.name, champion.version)
    update_hold(registry, history.name)
    return decision


def _history_of(workspace: Workspace, name: str) -> tuple[Registry, History]:
    registry = Registry(Tracker(workspace))
    return registry, History(registry, registry.find(name).name)
