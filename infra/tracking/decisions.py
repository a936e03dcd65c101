"""The record of which version a model's name meant, when and why."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from camoflow.components.errors import DamagedFile
from camoflow.components.metrics.bootstrap import Difference
from camoflow.infra.store.datasets import Store
from camoflow.infra.store.storage import append, keys
from camoflow.infra.tracking.registry import RegisteredModel, Registry, default_among

FOLDER = "decisions"

# Nights and `promote` make the first two, and training under a name that exists makes the next two.
Action = Literal["promoted", "kept", "made_default", "kept_default", "rolled_back", "held", "released"]


@dataclass(frozen=True)
class Decision:
    name: str
    action: Action
    champion: int | None  # the version that the name means after it; None if that is simply the newest
    previous: int | None  # and before it
    candidate_run: str | None  # the MLflow run of the version that it is about
    reason: str
    figures: dict[str, Difference] = field(default_factory=dict)
    made: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


_DECISION = TypeAdapter(Decision)


def read_decision(store: Store, key: str) -> Decision:
    try:
        return _DECISION.validate_json(store.storage.read(key))
    except ValidationError as error:
        raise DamagedFile(f"The stored record {key} is corrupt. `camoflow check --repair` sets it aside.") from error


def decisions(store: Store, name: str) -> list[Decision]:
    """Oldest first. One that a retried write stored twice counts once."""
    stored = (read_decision(store, key) for key in keys(store.storage, f"{FOLDER}/{name}"))
    return [decision for decision, _ in groupby(stored)]


def record(store: Store, decision: Decision) -> None:
    append(store.storage, f"{FOLDER}/{decision.name}", _DECISION.dump_json(decision))


class History:
    """A name's versions in one registry, and the decisions about them."""

    def __init__(self, registry: Registry, name: str) -> None:
        self.name = name
        self.versions = registry.versions(name)
        # Another registry on the same store may use the same name.
        own_runs = {None, *(model.run_id for model in self.versions)}
        stored = decisions(registry.workspace.store, name)
        self.decisions = [decision for decision in stored if decision.candidate_run in own_runs]

    @property
    def champion(self) -> RegisteredModel | None:
        return next((model for model in self.versions if model.is_champion), None)

    @property
    def default(self) -> RegisteredModel:
        """What the bare name means."""
        return default_among(self.versions)

    @property
    def is_held(self) -> bool:
        holds = [decision.action for decision in self.decisions if decision.action in ("held", "released")]
        return holds[-1:] == ["held"]

    @property
    def champion_was_chosen(self) -> bool:
        """By a night or a person, and not just to keep a worse retraining from becoming the default."""
        if self.champion is None:
            return False
        was_promoted = any(decision.action == "promoted" for decision in self.decisions)
        return was_promoted or self.is_held or self.champion.version != self._last_recorded_default

    def about(self, model: RegisteredModel, *actions: Action) -> Decision | None:
        """The last decision of these kinds about a version's training run."""
        matching = [d for d in self.decisions if d.candidate_run == model.run_id and d.action in actions]
        return matching[-1] if matching else None

    @property
    def rollback_target(self) -> int | None:
        """The previous default. Each rollback goes back one more."""
        current = self.default.version
        existing = {model.version for model in self.versions}
        if self.champion and self._last_recorded_default in existing - {current}:
            return self._last_recorded_default  # the alias was moved in MLflow itself
        displaced: list[int] = []
        for decision in self.decisions:
            if decision.action in ("promoted", "made_default") and decision.previous in existing:
                displaced.append(decision.previous)
            elif decision.action == "rolled_back" and displaced[-1:] == [decision.champion]:
                displaced.pop()
        earlier = [version for version in displaced if version != current] or self._unrecorded_defaults(before=current)
        return earlier[-1] if earlier else None

    @property
    def _last_recorded_default(self) -> int | None:
        set_by_us = [decision.champion for decision in self.decisions if decision.action != "kept"]
        return set_by_us[-1] if set_by_us else None

    def _unrecorded_defaults(self, before: int) -> list[int]:
        """Without a champion, each version is the default until the next, unless a decision says otherwise."""
        passed_over = {d.candidate_run for d in self.decisions if d.action in ("kept", "kept_default") and d.champion}
        return [model.version for model in self.versions if model.version < before and model.run_id not in passed_over]
