"""Keeps the secrets in addresses out of messages and files."""

import re

_USER = re.compile(r"(?<=://)[^\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")


def without_credentials(text: str) -> str:
    """Drop the user, password and query from each address in `text`."""
    return _QUERY.sub(r"\1", _USER.sub("", text))
