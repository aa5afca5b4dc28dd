"""Reads mails and mailboxes as `git am` does."""

import email
import email.policy
import re
from email.message import Message
from typing import NamedTuple

from sm12x_patcher.text import decode, encode, split_lines

_SEPARATOR = re.compile(r"^(?=From .* \d?\d:\d\d(?::\d\d)? .*\d{4}.*\n[\w-]+:)", re.MULTILINE)
_HEADERS = re.compile(r"\s*(?:From .*\n)?((?:[\w-]+:.*\n(?:[ \t]+\S.*\n)*+)++)")
_END_OF_MESSAGE = re.compile(r"^(---\s|diff |Index: )", re.MULTILINE)
_HEADER_IN_BODY = re.compile(r"(From|Subject|Date): (.*)\n")
_SUBJECT_TAGS = re.compile(r"^((\[[^]]*PATCH[^]]*\]|Re:) ?)+", re.IGNORECASE)


class Mail(NamedTuple):
    subject: str
    author: str
    message: str
    # The text of all its parts, decoded.
    body: str


def split_mailbox(text: str) -> list[str]:
    """Return each mail of a mailbox. Any other text comes back whole."""
    return [part for part in _SEPARATOR.split(text) if part]


def read_mail(text: str) -> Mail | None:
    """Return the mail that a text is, or None if it is no mail."""
    headers = _HEADERS.match(text)
    if not headers or not re.search(r"(?im)^(From|Subject):", headers[1]):
        return None
    if not text[headers.end() :].startswith(("\n", "\r\n")):
        text = f"{text[: headers.end()]}\n{text[headers.end() :]}"
    mail = email.message_from_bytes(encode(text.lstrip()))
    parts = [part for part in mail.walk() if not part.is_multipart()]
    # The HTML part of a mail repeats its text.
    parts = [part for part in parts if part.get_content_type() != "text/html"] or parts
    body = "".join(map(_text_of, parts))
    fields = {name.lower(): value for name, value in mail.raw_items()}
    message = _END_OF_MESSAGE.split(body)[0].replace("\r\n", "\n").lstrip()
    # Whoever forwards a patch names its author at the top of the body.
    while in_body := _HEADER_IN_BODY.match(message):
        fields[in_body[1].lower()] = in_body[2]
        message = message[in_body.end() :]
    subject = _SUBJECT_TAGS.sub("", _header_text(fields.get("subject", "")))
    return Mail(subject, _header_text(fields.get("from", "")), message.strip(), body)


def _header_text(value: str) -> str:
    # Read as plain text, since a malformed address is no reason to refuse a patch.
    return " ".join(str(email.policy.default.header_fetch_parse("X", value)).split())


def _text_of(part: Message) -> str:
    payload = part.get_payload(decode=True)
    if not isinstance(payload, bytes) or b"\0" in payload:
        return ""
    text = decode(payload)
    if str(part.get_param("format")).lower() == "flowed":
        text = _unflowed(text, delete_space=str(part.get_param("delsp")).lower() == "yes")
    return text if text.endswith("\n") else text + "\n"


def _unflowed(text: str, *, delete_space: bool) -> str:
    """Undo the wrapping of RFC 3676: a line that ends in a space goes on in the next."""
    pieces = []
    for line in split_lines(text):
        line = line.removeprefix(" ")
        bare = line.rstrip("\r\n")
        if not bare.endswith(" ") or bare == "-- ":
            pieces.append(line)
        else:
            pieces.append(bare[:-1] if delete_space else bare)
    return "".join(pieces)
