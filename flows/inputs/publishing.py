"""The way every dataset enters the store: without what people rejected, and through its contract."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from camoflow.components.datasets.built import Built
from camoflow.components.datasets.reviews import rejected_identities, without_rejected
from camoflow.components.datasets.sample import Dataset, DatasetKind, Finding
from camoflow.components.errors import CamoflowError
from camoflow.infra.store.datasets import DatasetVersion, Store
from camoflow.infra.store.manifest import version_of
from camoflow.infra.store.reviews import all_reviews

Contract = Callable[[Dataset], tuple[str, ...]]  # gives the expectations that were met, or raises


@dataclass(frozen=True)
class Published:
    name: str
    version: str
    kind: DatasetKind
    samples: int
    reused: int  # samples that did not have to be made again
    counts: dict[str, int]
    findings: tuple[Finding, ...] = field(repr=False)
    contract: tuple[str, ...] = field(repr=False)

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


def publish(store: Store, name: str, built: Built, origin: dict[str, Any], check: Contract) -> Published:
    """What this name already holds has met its contract, and is not checked again."""
    built = without_rejected(built, rejected(store))
    entry = store.newest(name)
    if entry is None or not _is_unchanged(entry, built, origin):
        entry = store.publish(name, built, origin, check(built.dataset))
    return Published(
        name=name,
        version=entry.version,
        kind=entry.kind,
        samples=entry.samples,
        reused=built.reused,
        counts=built.counts,
        findings=built.findings,
        contract=entry.contract,
    )


def versions_of(store: Store, built: Built) -> dict[str, Dataset]:
    """What `built` would be published as now, and what it was published as before anything was rejected."""
    return {version_of(each.dataset): each.dataset for each in (built, without_rejected(built, rejected(store)))}


def refuse_own_source(name: str, sources: Iterable[DatasetVersion]) -> None:
    if any(source.name == name for source in sources):
        raise CamoflowError(f"'{name}' is a dataset that this is made from. Give the result a name of its own.")


def rejected(store: Store) -> set[str]:
    return rejected_identities(all_reviews(store))


def _is_unchanged(entry: DatasetVersion, built: Built, origin: dict[str, Any]) -> bool:
    return (
        built.reused == entry.samples  # a sample that was made again has not been checked
        and origin == entry.origin
        and built.findings == entry.findings
        and version_of(built.dataset) == entry.version
    )
