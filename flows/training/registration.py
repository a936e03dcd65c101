"""From a finished run to a registered version of a model."""

from dataclasses import dataclass

from filelock import FileLock

from camoflow.flows.judging.retraining import Comparison, register
from camoflow.flows.training.run import summary_of
from camoflow.infra.tracking.cards import update_card
from camoflow.infra.tracking.registry import RegisteredModel, Registry


@dataclass(frozen=True)
class Trained:
    name: str
    version: int
    run_id: str
    reused: bool  # an earlier run had the same data, settings, seed, weights and code
    metrics: dict[str, float]  # of the chosen epoch
    link: str  # to its run in MLflow
    comparison: Comparison | None = None  # if the name was in use

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


def register_run(
    registry: Registry,
    candidate: RegisteredModel,
    *,
    reused: bool,
    device: str,
    leave_champion: bool = False,
    needs_comparison: bool = False,
) -> Trained:
    """Make `candidate`, which has no version yet, the newest of its name. `reused` says that its run is an old one."""
    with FileLock(registry.workspace.folder("locks") / f"{candidate.name}.model.lock"):
        registered, comparison = register(registry, candidate, device, leave_champion, needs_comparison)
    run = registry.run_of(registered)
    if not reused:
        run.rename(registered.title)
    update_card(registry, registered)
    return Trained(
        name=registered.name,
        version=registered.version,
        run_id=run.id,
        reused=reused,
        metrics=summary_of(run),
        link=registry.tracker.link(run.id),
        comparison=comparison,
    )
