"""Reviews in the store, where they outlive any FiftyOne database."""

from collections.abc import Mapping

from pydantic import TypeAdapter

from camoflow.components.datasets.reviews import Review
from camoflow.infra.storage import keys
from camoflow.infra.store import Store

_REVIEWS = TypeAdapter(dict[str, Review])


def reviews_of(store: Store, dataset: str) -> dict[str, Review]:
    """By the identity of the sample."""
    key = f"reviews/{dataset}.json"
    return _REVIEWS.validate_json(store.storage.read(key)) if store.storage.exists(key) else {}


def all_reviews(store: Store) -> list[Review]:
    files = map(store.storage.read, keys(store.storage, "reviews"))
    return [review for data in files for review in _REVIEWS.validate_json(data).values()]


def update_reviews(store: Store, dataset: str, changed: Mapping[str, Review | None]) -> None:
    """None takes a review back. Those of samples that are not mentioned stay."""
    before = reviews_of(store, dataset)
    after = {identity: review for identity, review in (before | dict(changed)).items() if review}
    if after != before:
        store.storage.write(f"reviews/{dataset}.json", _REVIEWS.dump_json(after, exclude_defaults=True))
