"""Changes keys of a recipe and leaves the rest of the file as its author wrote it."""

from collections.abc import Mapping

import tomlkit
from tomlkit.items import AoT, Table

from sm12x_patcher.text import decode, encode, newline_of, split_bom, with_newline


def with_keys(data: bytes, values: Mapping[str, str | None]) -> bytes:
    """Sets top-level keys; None removes one."""
    bom, text = split_bom(decode(data))
    document = tomlkit.parse(with_newline(text, "\n"))
    added = {key: value for key, value in values.items() if value and key not in document}
    for key, value in values.items():
        if value is None:
            document.pop(key, None)
        elif document.get(key, value) != value:
            document[key] = value
    if added:
        # tomlkit would put new keys between the first table and the comment above it.
        *_, last = (
            item for key, item in document.body if key and not isinstance(item, Table | AoT)
        )
        last.trivia.trail = "\n" + tomlkit.dumps(added)
    return encode(bom + with_newline(document.as_string(), newline_of(text)))
