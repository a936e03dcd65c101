"""The labels that a user asks for."""

from collections.abc import Sequence

from camoflow.components.errors import require

Labels = str | Sequence[str] | None  # as a user gives them: one name, several, or none


def as_labels(label: Labels) -> tuple[str, ...]:
    """The names that were given, each once. They are sorted, so that their order makes no new detector."""
    if label is None:
        return ()
    names = label if isinstance(label, list | tuple) else [label]
    labels = tuple(sorted({str(name) for name in names}))
    require(all(name.strip() for name in labels), "label", label, "a name that is not empty")
    return labels
