"""Reads what a user hands to `import`: a diff, a mail series, or a folder of them."""

import email
import email.policy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sm12x_patcher.diffs.model import FileDiff
from sm12x_patcher.diffs.read import read_diff
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.text import BOM, decode, encode

MAX_DIFF_BYTES = 32 << 20
_SUFFIXES = (".patch", ".diff", ".mbox", ".eml")
_COMMIT = re.compile(r"^(?=From \S+ +\w{3} \w{3} +\d+ [\d:]+ \d{4}\r?\n[\w-]+:)", re.MULTILINE)
_END_OF_MESSAGE = re.compile(r"^(---\s|diff |Index: )", re.MULTILINE)


@dataclass(frozen=True)
class Submission:
    """One diff, or one commit of a mail series."""

    path: Path
    files: list[FileDiff]
    subject: str = ""
    author: str = ""
    message: str = ""
    # Whether its file holds other commits too.
    among_others: bool = False


def read_series(path: Path) -> list[Submission]:
    paths = _listed(path) if path.is_dir() else [path]
    found = [submission for file in paths for submission in _submissions(file)]
    if not found:
        raise Sm12xError(f"{path} holds no unified diff. Make one with `git diff` or `diff -u`.")
    return found


def _listed(folder: Path) -> list[Path]:
    series = folder / "series"
    if not series.is_file():
        paths = [p for p in folder.glob("[!.]*") if p.suffix.lower() in _SUFFIXES and p.is_file()]
        return sorted(paths, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p.name))
    paths = []
    for number, line in enumerate(_read(series).splitlines(), 1):
        entry = re.sub(r"(^|\s)#.*", "", line).split()
        if any(not re.fullmatch(r"-p\d+", option) for option in entry[1:]):
            raise Sm12xError(f"{series}, line {number}: only the option -pN is known. Mend it.")
        if entry and not (folder / entry[0]).is_file():
            raise Sm12xError(f"{series}, line {number}: there is no file {entry[0]}. Mend it.")
        paths += [folder / name for name in entry[:1]]
    return paths


def _read(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_DIFF_BYTES + 1)
    except OSError as error:
        raise Sm12xError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > MAX_DIFF_BYTES:
        raise Sm12xError(f"{path} is larger than the limit for a diff, 32 MiB. Split it.")
    if b"\0" in data:
        raise Sm12xError(f"{path} is not UTF-8 text. Save it as UTF-8, or use `git diff --output`.")
    return decode(data).removeprefix(BOM)


def _submissions(path: Path) -> Iterator[Submission]:
    parts = [part for part in _COMMIT.split(_read(path)) if part]
    line, count = 1, 0
    for part in parts:
        subject = author = message = ""
        diff = part
        if re.match(r"From[ :]|Subject:", part):
            subject, author, message, diff = _mail(part)
        if files := read_diff(diff, str(path), first_line=line):
            count += 1
            yield Submission(path, files, subject, author, message, len(parts) > 1)
        line += part.count("\n")
    # The cover letter of a series has no diff; any other such file is a mistake.
    if not count and "cover-letter" not in path.name:
        raise Sm12xError(f"{path} holds no unified diff. Make one with `git diff` or `diff -u`.")


def _mail(text: str) -> tuple[str, str, str, str]:
    """Subject, author, message, and the text that holds the diff."""
    mail = email.message_from_bytes(encode(text), policy=email.policy.default)
    payload = mail.get_payload(decode=True)
    body = decode(payload) if isinstance(payload, bytes) else ""
    if mail.get("Content-Transfer-Encoding", "").lower() in ("quoted-printable", "base64"):
        text = body
    raw = {name.lower(): value for name, value in mail.raw_items()}
    # Read as plain text, since a malformed address is no reason to refuse a patch.
    subject, author = (
        " ".join(str(email.policy.default.header_fetch_parse("X", raw.get(name, ""))).split())
        for name in ("subject", "from")
    )
    message = _END_OF_MESSAGE.split(body)[0].replace("\r\n", "\n").strip()
    return re.sub(r"^(\[[^]]*PATCH[^]]*\] ?)+", "", subject), author, message, text
