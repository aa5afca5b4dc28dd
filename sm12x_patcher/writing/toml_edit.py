"""Changes keys of a recipe and leaves the rest of the file as its author wrote it."""

from collections.abc import Mapping, Sequence

import tomlkit
from tomlkit.items import AoT, Table

from sm12x_patcher.text import decode, encode, newline_of, split_bom, with_newline


def with_keys(data: bytes, values: Mapping[str, str | Sequence[str] | None]) -> bytes:
    """Return the file with these top-level keys set. None removes one."""
    bom, text = split_bom(decode(data))
    document = tomlkit.parse(with_newline(text, "\n"))
    added = {key: value for key, value in values.items() if value and key not in document}
    for key, value in values.items():
        if value is None:
            document.pop(key, None)
        elif key in document and document[key] != value:
            document[key] = value
    top_level = [item for key, item in document.body if key and not isinstance(item, Table | AoT)]
    if added and top_level:
        # tomlkit would put new keys between the first table and the comment above it.
        top_level[-1].trivia.trail = "\n" + tomlkit.dumps(added)
    result = document.as_string()
    if added and not top_level:
        result = tomlkit.dumps(added) + result
    return encode(bom + with_newline(result, newline_of(text)))
