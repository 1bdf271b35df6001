"""Reads YAML, with errors that name the file and line. A command that reads none does not load PyYAML."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from sentinel_shared.documents import pasted, read_text
from sentinel_shared.errors import Refusal

MAX_DEPTH = 32


class _Loader(yaml.CSafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Most nodes are text, and skipping PyYAML's bookkeeping for those shortens every start."""
        if node.tag == "tag:yaml.org,2002:str" and isinstance(node.value, str):
            return node.value
        return super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Refuses a duplicate key, where PyYAML would silently keep the last value."""
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"`{name}` is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, trusted: bool = False) -> Any:
    """`trusted` skips the check of nesting, which the package's own files do not need."""
    text = read_text(path)
    try:
        if not trusted:
            _check_nesting(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Refusal(f"{path}: line {line}: {error.problem}{pasted(text, tabs=True)}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Refusal(f"{path}: {' '.join(str(error).split())}") from None


def _check_nesting(text: str) -> None:
    """Deep nesting overflows libyaml's stack, and aliases can make a small file enormous."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            problem = f"nested deeper than {MAX_DEPTH}" if depth > MAX_DEPTH else "aliases are not supported"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
