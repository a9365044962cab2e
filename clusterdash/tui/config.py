"""The user's own files: the chosen theme, keys, and themes of their own."""

import re
from collections.abc import Mapping

from clusterdash.errors import InputError
from clusterdash.files import config_path, read_text

_SIMPLE_LINE = re.compile(r'#.*|(\w+): (\w+|"[#\w]*")|')
path = config_path


def read_table(file: str, kind: str) -> Mapping[str, tuple[str, str]]:
    """A YAML file of `name: value` lines, as each name's value and its `file:line`."""
    text = read_text(file, kind)
    lines = [_SIMPLE_LINE.fullmatch(line) for line in text.splitlines()]
    if all(lines):  # as in every theme of ours: importing yaml would delay the first paint
        return {line[1]: (line[2].strip('"'), f"{file}:{n}") for n, line in enumerate(lines, 1) if line and line[1]}
    import yaml

    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        line = mark.line + 1 if (mark := getattr(error, "problem_mark", None)) else 1
        raise InputError(f"{file}:{line}: not valid YAML. Write `name: value` lines, and quote odd values.") from None
    if root is None:
        return {}
    table = {}
    for name, value in root.value if isinstance(root, yaml.MappingNode) else [(root, None)]:
        where = f"{file}:{name.start_mark.line + 1}"
        if not isinstance(name, yaml.ScalarNode) or not isinstance(value, yaml.ScalarNode):
            raise InputError(f"{where}: a {kind} has only `name: value` lines, and no lists. Quote any [ or {{.")
        table[name.value] = value.value, where
    return table
