"""PyYAML's safe loader, without the surprises of YAML 1.1."""

import re
from typing import Any

import yaml

from hubbub.files.text import NUMBER, Fault

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """Keys stay as they were typed, and none may come twice."""
        found: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise Fault("a key is not plain text", "Put it in quotes.", line)
            if key.value in found:
                raise Fault(f"the key {key.value!r} appears twice", "Keep one of them.", line)
            found[key.value] = self.construct_object(value, deep=True)
        bases = found.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise Fault("<< merges something that is no mapping", "Remove it.", line)
            found = {**base, **found}
        return found


for _kind, _spelling in [
    ("null", "null|Null|NULL|~|"),
    ("bool", "(?i:true|false)"),
    ("int", "[-+]?(0|[1-9][0-9]*)"),
    ("float", NUMBER.pattern),
]:
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"({_spelling})$"), None)


def load(text: str) -> Any:
    try:
        documents = [it for it in yaml.load_all(text, _Loader) if it is not None]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        what = getattr(error, "problem", None) or str(error).splitlines()[0]
        fix = "Indent with spaces, and put quotes round text that holds ': ', ' #', '!' or '*'."
        raise Fault(f"not valid YAML ({what})", fix, mark.line + 1 if mark else None) from None
    if len(documents) > 1:
        raise Fault("there is a second YAML document", "Keep one, without '---'.", None)
    return documents[0] if documents else None
