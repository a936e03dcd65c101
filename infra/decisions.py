"""The record of which model was champion, when and why."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from pydantic import TypeAdapter

from camoflow.components.metrics.bootstrap import Difference
from camoflow.infra.storage import append, keys
from camoflow.infra.store import Store


@dataclass(frozen=True)
class Decision:
    name: str
    action: Literal["promoted", "kept", "rolled_back"]
    champion: int | None  # the version that is champion after it
    previous: int | None
    candidate_run: str | None
    reason: str
    figures: dict[str, Difference] = field(default_factory=dict)
    made: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


_DECISION = TypeAdapter(Decision)


def decisions(store: Store, name: str) -> list[Decision]:
    """Oldest first."""
    return [_DECISION.validate_json(store.storage.read(key)) for key in keys(store.storage, f"decisions/{name}")]


def record(store: Store, decision: Decision) -> None:
    append(store.storage, f"decisions/{decision.name}", _DECISION.dump_json(decision))


def rollback_target(store: Store, name: str) -> int | None:
    """Each rollback undoes one more promotion."""
    earlier: list[int | None] = []
    for decision in decisions(store, name):
        if decision.action == "promoted":
            earlier.append(decision.previous)
        elif decision.action == "rolled_back" and earlier:
            earlier.pop()
    return earlier[-1] if earlier else None
