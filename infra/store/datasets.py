"""Immutable, content-named dataset versions on any `Storage`. docs/data.md describes the keys."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from camoflow.components.datasets.built import Built
from camoflow.components.datasets.sample import Dataset, DatasetKind, Finding
from camoflow.components.errors import CamoflowError, DamagedFile, unknown
from camoflow.infra.store.blobs import StoredBlobs
from camoflow.infra.store.journal import StoredJournal
from camoflow.infra.store.manifest import FORMAT, from_parquet, require_known_format, to_parquet, version_of
from camoflow.infra.store.storage import Stored, append, keys

_NAME = re.compile(r"[^\W_][\w.-]{0,99}")


@dataclass(frozen=True)
class DatasetVersion:
    name: str
    version: str
    kind: DatasetKind
    samples: int
    counts: dict[str, int]
    origin: dict[str, Any]  # the step, inputs and settings that made it
    findings: tuple[Finding, ...] = field(repr=False)
    contract: tuple[str, ...] = field(repr=False)  # the expectations that it met
    manifest: str = field(repr=False)
    created: str
    format: int = FORMAT

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


_VERSION = TypeAdapter(DatasetVersion)


def is_valid_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def check_name(name: str) -> None:
    if not is_valid_name(name):
        raise CamoflowError(
            f"'{name}' cannot be a name. Use up to 100 letters, digits, '.', '_' and '-'; start with a letter or digit."
        )


class Store:
    def __init__(self, blobs: StoredBlobs, in_words: str) -> None:
        self.storage = blobs.storage
        self.blobs = blobs
        self.in_words = in_words  # where it is, for messages

    def journal[Result](self, key: str, result_type: type[Result]) -> StoredJournal[Result]:
        return StoredJournal(self.blobs, key, result_type)

    def names(self) -> list[str]:
        return sorted({key.split("/")[1] for key in keys(self.storage, "datasets")})

    def has(self, name: str) -> bool:
        return is_valid_name(name) and bool(self._entries(name))

    def versions(self, name: str) -> list[DatasetVersion]:
        """Oldest first. A version that was published again appears at its latest place."""
        newest_first: dict[str, DatasetVersion] = {}
        for key in reversed(self._entries(name)):
            entry = self.read_entry(key)
            newest_first.setdefault(entry.version, entry)
        return list(reversed(newest_first.values()))

    def find(self, reference: str) -> DatasetVersion:
        """`name` for the newest version, or `name@version` with any unambiguous start of the version."""
        name, _, version = reference.partition("@")
        if not self.has(name):
            raise unknown("dataset or folder", name, self.names(), self.in_words)
        if not version:
            return self.read_entry(self._entries(name)[-1])
        versions = self.versions(name)
        matching = [entry for entry in versions if entry.version.startswith(version)]
        if len(matching) != 1:
            known = [entry.version for entry in versions]
            raise unknown(f"single version of {name} that starts with", version, known, self.in_words)
        return matching[0]

    def all_entries(self) -> tuple[dict[Stored, DatasetVersion], list[Stored]]:
        """Every publication, each name's oldest first; and the records that are corrupt."""
        entries, corrupt = {}, []
        for item in sorted(self.storage.listing("datasets"), key=lambda item: item.key):
            try:
                entries[item] = self.read_entry(item.key)
            except DamagedFile:
                corrupt.append(item)
        return entries, corrupt

    def newest(self, name: str) -> DatasetVersion | None:
        """None if there is none that can be read, so that publishing mends a name whose last version is damaged."""
        with suppress(DamagedFile):
            entry = self.find(name) if self.has(name) else None
            if entry and not self.blobs.verify([entry.manifest]):
                return entry
        return None

    def load(self, entry: DatasetVersion) -> Dataset:
        return from_parquet(self.blobs.read(entry.manifest))

    def publish(self, name: str, built: Built, origin: dict[str, Any], contract: tuple[str, ...]) -> DatasetVersion:
        """Creating one numbered entry publishes a version, so it appears whole or not at all."""
        check_name(name)
        dataset = built.dataset
        entry = DatasetVersion(
            name=name,
            version=version_of(dataset),
            kind=dataset.kind,
            samples=len(dataset.samples),
            counts=built.counts,
            origin=origin,
            findings=built.findings,
            contract=contract,
            manifest=self.blobs.add(to_parquet(dataset)),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        self.blobs.flush()
        append(self.storage, f"datasets/{name}", _VERSION.dump_json(entry))
        return entry

    def restore_manifest(self, key: str, entry: DatasetVersion, dataset: Dataset) -> None:
        """`dataset` has the version of `entry`, which is stored under `key`."""
        manifest = self.blobs.add(to_parquet(dataset))
        self.blobs.flush()
        if manifest != entry.manifest:  # another release of PyArrow writes other bytes
            self.storage.write(key, _VERSION.dump_json(replace(entry, manifest=manifest)))

    def _entries(self, name: str) -> list[str]:
        return keys(self.storage, f"datasets/{name}")

    def read_entry(self, key: str) -> DatasetVersion:
        data = self.storage.read(key)
        try:
            require_known_format(json.loads(data)["format"])
            return _VERSION.validate_json(data)
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedFile(
                f"The stored record {key} is corrupt. `camoflow check --repair` sets it aside."
            ) from error
