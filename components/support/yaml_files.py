"""Reading YAML that users wrote, within limits."""

from collections import Counter
from typing import Any

import yaml

from camoflow.components.errors import CamoflowError

MAX_DEPTH = 32
MAX_VALUES = 200_000  # with every alias written out


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: bytes | str) -> None:
        super().__init__(stream)
        self.depth = 0
        self.extents: dict[yaml.Node, tuple[int, int]] = {}  # how many values a node holds, and how many levels

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        node = super().compose_node(parent, index) if self.depth <= MAX_DEPTH else None
        self.depth -= 1
        if node is not None and node not in self.extents:
            self.extents[node] = self._extent(node)
        if node is None or self.extents[node][0] > MAX_VALUES or self.extents[node][1] > MAX_DEPTH:
            raise yaml.YAMLError(
                f"it is past the limit of {MAX_DEPTH} levels, or {MAX_VALUES:,} values with its aliases"
            )
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            if repeated := [key for key, count in keys.items() if count > 1]:
                raise yaml.YAMLError(f"the key '{repeated[0]}' is given twice")
        if node.end_mark is None:  # an alias to a node that is still being read
            raise yaml.YAMLError("one of its aliases holds itself")
        extents = [self.extents[child] for child in children]
        return 1 + sum(values for values, _ in extents), 1 + max((levels for _, levels in extents), default=0)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        """A folder called 007, 1.10 or 2026-05-01, or a class called no, stays text. Settings convert their own."""
        value = super().construct_object(node, deep)
        if isinstance(node, yaml.ScalarNode) and value is not None and str(value).lower() != node.value.lower():
            return node.value
        return node.value if node.tag.endswith(":timestamp") else value


def parse_yaml(data: bytes | str, source: str) -> Any:
    try:
        return yaml.load(data, _Loader)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        hint = " Write a Windows path without double quotes." if "double-quoted" in str(error) else ""
        raise CamoflowError(f"'{source}' is not valid YAML: {' '.join(str(error).split())}.{hint}") from error
