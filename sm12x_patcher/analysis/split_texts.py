"""Finds, by text alone, the places in a file that may tell SM120 from SM121."""

import re

# Each starts with a literal, which `re` finds quickly.
_SIGNS = (
    re.compile(rb"12(?:0\b|1(?:\b|_)|, *[01]\))"),
    re.compile(rb"minor *(?:[=!]=|[<>]|in |not )"),
    # "Spark" alone is mostly the name of a model, or of a way of decoding.
    re.compile(rb"park(?:(?<=is_spark)|(?<=on_spark)|(?<=dgx_spark)|(?<=DGX Spark))"),
    re.compile(rb"10(?:(?<=gb10)|(?<=GB10))"),
)
# A line, up to the end of a sign that means nothing of the kind.
_NO_SPLIT = re.compile(
    rb"""
    \#                                  # a comment
  | [\d.]12[01]$                        # the end of a longer number
  | \w=120$                             # a keyword, such as a time limit
  | (?:\w|family\(|>=[ ]?|<[ ]?)120$    # SM12x as a family
  | (?:>=|<)[ ]?\(12,[ ]?0\)$
    """,
    re.VERBOSE,
)
# About 10 lines before a sign, and 40 after it.
_BYTES_BEFORE, _BYTES_AFTER = 500, 2000


def text_near_splits(data: bytes) -> bytes:
    """Return the parts of a file around its signs of one SM12x. They are empty if it has none."""
    parts, taken = [], 0
    for end in sorted(found.end() for sign in _SIGNS for found in sign.finditer(data)):
        if not _NO_SPLIT.search(data, data.rfind(b"\n", 0, end) + 1, end):
            parts.append(data[max(taken, end - _BYTES_BEFORE) : end + _BYTES_AFTER])
            taken = end + _BYTES_AFTER
    return b"".join(parts)
