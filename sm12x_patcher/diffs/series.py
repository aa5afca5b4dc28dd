"""Reads the diffs that a user hands to `import`: a file, a mailbox, or a folder of them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from sm12x_patcher.diffs.mail import Mail, read_mail, split_mailbox
from sm12x_patcher.diffs.model import FileDiff
from sm12x_patcher.diffs.prefix import is_test_or_doc
from sm12x_patcher.diffs.read import Reading, read_text
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.text import BOM, decode

MAX_DIFF_BYTES = 32 << 20
_SUFFIXES = (".patch", ".diff", ".mbox", ".mbx", ".eml")
_NO_DIFF = "holds no unified diff. Make one with `git diff` or `diff -u`."


@dataclass(frozen=True)
class Submission:
    """What is to become one fix: a diff, a commit, or all that a tree or a command has changed."""

    # How messages and the report name it.
    source: str
    # What its id is made from.
    name: str
    files: Sequence[FileDiff] = ()
    title: str = ""
    author: str = ""
    message: str = ""
    # The address and the last commit of a pull request.
    link: str = ""
    head: str = ""
    # Where they are known, the contents that the diff was made from, by `FileDiff.old_blob`.
    originals: Mapping[str, bytes] = field(default_factory=dict)
    # Whether each file is given whole, as added lines, to replace the one on the base.
    whole_files: bool = False
    # Whether it takes a change out.
    is_reversed: bool = False
    notices: Sequence[str] = ()
    # Why it cannot be imported.
    problems: Sequence[str] = ()

    def with_reading(self, reading: Reading) -> "Submission":
        """Return this with the files of a diff. A picture for the docs is no reason to refuse."""
        notices, problems = [*self.notices, *reading.notices], list(self.problems)
        for path, message in reading.unsupported:
            if is_test_or_doc(path) and reading.files:
                notices.append(f"{self.source}: {path} is left out, as it is no text file.")
            else:
                problems.append(message)
        return replace(self, files=reading.files, notices=notices, problems=problems)


def read_series(path: Path) -> list[Submission]:
    """Return the submissions in a file or a folder. One that cannot be read has `problems`."""
    if not path.is_dir():
        return _read_file(path, _name_of(path))
    listed = _listed(path)
    found = []
    for file in listed:
        folders = [] if is_maildir(path) else file.relative_to(path).parent.parts
        found += _read_file(file, "-".join([*folders, _name_of(file)]))
    if not found:
        raise Sm12xError(f"{path} {_NO_DIFF}")
    others = [
        file.relative_to(path).as_posix()
        for file in files_below(path)
        if file not in listed and not re.fullmatch(r"series|README.*", file.name)
    ]
    if others:
        notice = f"Not imported from {path}, as they are no diffs or in no `series`: "
        found[0] = replace(found[0], notices=[*found[0].notices, notice + some_of(others) + "."])
    return found


def holds_diffs(folder: Path) -> bool:
    return is_maildir(folder) or any(
        file.name == "series" or file.suffix.lower() in _SUFFIXES for file in files_below(folder)
    )


def is_maildir(folder: Path) -> bool:
    return all((folder / name).is_dir() for name in ("cur", "new", "tmp"))


def files_below(folder: Path) -> list[Path]:
    """Return the files in a folder and its subfolders, less hidden ones and Python's caches."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted((file for file in files if file.is_file()), key=_natural_order)


def some_of(names: Sequence[str], most: int = 20) -> str:
    """Return a list of names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def read_stream(stream: IO[bytes], source: str, name: str) -> list[Submission]:
    """Return the submissions in one diff or mailbox."""
    parts = split_mailbox(_text_of(stream, source))
    found, notices = [], []
    first_line = 1
    for part in parts:
        submission = _submission(part, source, name, first_line)
        if len(parts) > 1 and submission.title:
            submission = replace(submission, name=submission.title)
        if submission.files or submission.problems:
            found.append(
                replace(submission, title=submission.title or f"Apply {Path(source).name}")
            )
        elif submission.title and not re.search(r"(?m)^Subject: \[[^]]* 0+/\d+\]", part):
            notices.append(f"{source}: the mail '{submission.title}' holds no diff.")
        first_line += part.count("\n")
    # The cover letter of a series has no diff; any other such file is a mistake.
    is_cover_letter = "cover-letter" in source or (len(parts) == 1 and read_mail(parts[0]))
    if not found and (notices or not is_cover_letter):
        raise Sm12xError(f"{source} {_NO_DIFF}")
    if notices:
        found[0] = replace(found[0], notices=[*found[0].notices, *notices])
    return found


def _submission(text: str, source: str, name: str, first_line: int) -> Submission:
    mail = read_mail(text)
    subject, author, message, body = mail or Mail("", "", "", text)
    if text.endswith(body):
        first_line += text.count("\n") - body.count("\n")
    submission = Submission(source, name, title=subject, author=author, message=message)
    try:
        reading = read_text(body, source, first_line=first_line, in_mail=mail is not None)
    except Sm12xError as error:
        return replace(submission, problems=[str(error)])
    return submission.with_reading(reading)


def _read_file(path: Path, name: str) -> list[Submission]:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path), name)
    except OSError as error:
        problem = f"Cannot read {path}: {error.strerror}. Check the path."
    except Sm12xError as error:
        problem = str(error)
    return [Submission(str(path), name, problems=[problem])]


def _text_of(stream: IO[bytes], source: str) -> str:
    data = stream.read(MAX_DIFF_BYTES + 1)
    if len(data) > MAX_DIFF_BYTES:
        raise Sm12xError(f"{source} is larger than the limit for a diff, 32 MiB. Split it.")
    if b"\0" in data:
        raise Sm12xError(
            f"{source} is not UTF-8 text. Save it as UTF-8, or use `git diff --output`."
        )
    return decode(data).removeprefix(BOM)


def _name_of(path: Path) -> str:
    """Return a file's name without its suffix and its number in a series."""
    return re.sub(r"^\d{1,4}[-_](?=\D)", "", path.stem)


def _listed(folder: Path) -> list[Path]:
    """Return a folder's diffs in the order of its `series` file, or else of their names."""
    if is_maildir(folder):
        return files_below(folder / "cur") + files_below(folder / "new")
    if (folder / "series").is_file():
        return _in_series(folder / "series")
    paths = []
    for path in sorted(folder.glob("[!.]*"), key=_natural_order):
        if path.is_dir() and not path.is_symlink():
            paths += _listed(path)
        elif path.suffix.lower() in _SUFFIXES:
            paths.append(path)
    return paths


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix())


def _in_series(series: Path) -> list[Path]:
    try:
        with series.open("rb") as stream:
            text = _text_of(stream, str(series))
    except OSError as error:
        raise Sm12xError(f"Cannot read {series}: {error.strerror}.") from error
    paths = []
    for number, line in enumerate(text.splitlines(), 1):
        words = re.sub(r"(^|\s)#.*", "", line).split()
        if not words:
            continue
        name, *options = words
        if any(not re.fullmatch(r"-p\d+", option) for option in options):
            raise Sm12xError(f"{series}, line {number}: only the option -pN is known. Mend it.")
        if os.path.isabs(name) or not os.path.isfile(series.parent / name):
            raise Sm12xError(f"{series}, line {number}: there is no file {name} here. Mend it.")
        paths.append(series.parent / name)
    return paths
