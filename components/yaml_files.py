"""Reading YAML that users wrote, within limits."""

from typing import Any

import yaml

from camoflow.components.errors import CamoflowError

MAX_DEPTH = 32
MAX_ALIASES = 16


class _Loader(yaml.SafeLoader):
    depth = 0
    aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.aliases += self.check_event(yaml.AliasEvent)
        self.depth += 1
        if self.aliases > MAX_ALIASES or self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is past the limit of {MAX_DEPTH} levels or {MAX_ALIASES} aliases")
        node = super().compose_node(parent, index)
        self.depth -= 1
        if isinstance(node, yaml.MappingNode):
            keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
            if len(set(keys)) < len(keys):
                raise yaml.YAMLError(f"the key '{max(keys, key=keys.count)}' is given twice")
        return node


def parse_yaml(data: bytes | str, source: str) -> Any:
    try:
        return yaml.load(data, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise CamoflowError(f"'{source}' is not valid YAML: {error}") from error
