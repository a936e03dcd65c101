"""Reading YAML that users wrote, within limits."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import yaml

from camoflow.components.errors import CamoflowError

MAX_DEPTH = 32
MAX_VALUES = 200_000  # with every alias written out


@dataclass(frozen=True, kw_only=True)
class _Extent:
    """How large a node is, with every alias in it written out."""

    values: int
    levels: int


class _LimitedLoader(yaml.SafeLoader):
    """Also refuses repeated keys, and documents that nest too deeply or that aliases would blow up."""

    def __init__(self, stream: bytes | str) -> None:
        super().__init__(stream)
        self.depth = 0
        self.extents: dict[yaml.Node, _Extent] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Checked on the way down too, before Python's own recursion limit is reached.
        if self.depth >= MAX_DEPTH:
            raise _past_limit()
        self.depth += 1
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if node not in self.extents:  # an alias gives a node that has been measured before
            _refuse_repeated_keys(node)
            self.extents[node] = self._measure(node)
        extent = self.extents[node]
        if extent.values > MAX_VALUES or extent.levels > MAX_DEPTH:
            raise _past_limit()
        return node

    def _measure(self, node: yaml.Node) -> _Extent:
        if node.end_mark is None:  # an alias to a node that is still being read
            raise yaml.YAMLError("one of its aliases holds itself")
        children = [self.extents[child] for child in _children_of(node)]
        return _Extent(
            values=1 + sum(child.values for child in children),
            levels=1 + max((child.levels for child in children), default=0),
        )

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        """A folder called 007, 1.10 or 2026-05-01, or a class called no, stays text. Settings convert their own."""
        value = super().construct_object(node, deep)
        is_date = node.tag.endswith(":timestamp")
        is_scalar = isinstance(node, yaml.ScalarNode) and value is not None
        loses_its_spelling = is_scalar and str(value).lower() != node.value.lower()
        return node.value if is_date or loses_its_spelling else value


def parse_yaml(data: bytes | str, source: str) -> Any:
    """The document in `data`, as plain values.

    Args:
        data: The text of a YAML file.
        source: What to call that file in an error.

    Raises:
        CamoflowError: If it is not valid YAML, repeats a key, or is past `MAX_DEPTH` or `MAX_VALUES`.
    """
    try:
        return yaml.load(data, _LimitedLoader)
    # PyYAML lets Python's own errors through for a malformed date or tagged value.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        problem = " ".join(str(error).split())
        hint = " Write a Windows path without double quotes." if "double-quoted" in problem else ""
        raise CamoflowError(f"'{source}' is not valid YAML: {problem}.{hint}") from error


def _children_of(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    if isinstance(node, yaml.MappingNode):
        return [child for key_and_value in node.value for child in key_and_value]
    return []


def _refuse_repeated_keys(node: yaml.Node) -> None:
    if not isinstance(node, yaml.MappingNode):
        return
    key_counts = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
    for key, count in key_counts.items():
        if count > 1:
            raise yaml.YAMLError(f"the key '{key}' is given twice")


def _past_limit() -> yaml.YAMLError:
    return yaml.YAMLError(f"it is past the limit of {MAX_DEPTH} levels, or {MAX_VALUES:,} values with its aliases")
