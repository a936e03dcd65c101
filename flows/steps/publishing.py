"""The way every dataset enters the store: through its contract."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from camoflow.components.datasets.sample import Finding
from camoflow.components.datasets.shards import Built
from camoflow.infra.manifest import version_of
from camoflow.infra.store import Store


@dataclass(frozen=True)
class Published:
    name: str
    version: str
    samples: int
    reused: int  # samples that did not have to be made again
    counts: dict[str, int]
    findings: tuple[Finding, ...] = field(repr=False)
    contract: tuple[str, ...] = field(repr=False)

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


def publish(
    store: Store, name: str, built: Built, origin: dict[str, Any], check: Callable[[], tuple[str, ...]]
) -> Published:
    """`check` enforces the contract. What this name already holds has met it, and is not checked again."""
    entry = store.find(name) if store.has(name) else None
    unchanged = entry and (entry.version, entry.origin, entry.findings) == (
        version_of(built.dataset),
        origin,
        built.findings,
    )
    if not (entry and unchanged and built.reused == entry.samples):
        entry = store.publish(name, built, origin, check())
    return Published(name, entry.version, entry.samples, built.reused, built.counts, built.findings, entry.contract)
