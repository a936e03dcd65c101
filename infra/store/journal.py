"""Finished shards of work in the store, so that a killed run resumes and a rerun does only what is new."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from camoflow.components.support.hashing import content_hash
from camoflow.infra.store.blobs import StoredBlobs


class StoredJournal[Result]:
    """A result that refers to stored files lists them as its `blobs`."""

    def __init__(self, blobs: StoredBlobs, key: str, result_type: type[Result]) -> None:
        self.blobs = blobs
        self.storage = blobs.storage
        self.folder = f"journals/{key[:32]}"
        self.shard_type: TypeAdapter[dict[str, Result]] = TypeAdapter(dict[str, result_type])  # type: ignore[valid-type]

    def load(self, keys: Collection[str] | None = None) -> dict[str, Result]:
        """The results with these keys, by default all.

        Those whose files are damaged are left out. Doing their work again is what restores those files.
        """
        results: dict[str, Result] = {}
        saved_at: dict[str, float] = {}
        for shard in sorted(self.storage.listing(self.folder), key=lambda shard: shard.modified):
            # A lost or damaged shard only costs doing its work again.
            with suppress(FileNotFoundError, ValidationError):
                for key, result in self.shard_type.validate_json(self.storage.read(shard.key)).items():
                    if keys is None or key in keys:
                        results[key] = result
                        saved_at |= dict.fromkeys(_blobs_of(result), shard.modified)
        damaged = self.blobs.damaged_among(saved_at)
        if not damaged:
            return results
        return {key: result for key, result in results.items() if damaged.isdisjoint(_blobs_of(result))}

    def save(self, shard: Mapping[str, Result]) -> None:
        self.blobs.flush()
        data = self.shard_type.dump_json(dict(shard), exclude_defaults=True)
        self.storage.write(f"{self.folder}/{content_hash(data)[:32]}.json", data)


def _blobs_of(result: object) -> list[str]:
    return getattr(result, "blobs", [])
