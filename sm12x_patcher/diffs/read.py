"""Reads unified diffs in the forms that people save.

unidiff parses each hunk. Finding where a hunk ends and which file it names is done here, since
unidiff, like git and patch, trusts the counts and drops what lies past them.
"""

import codecs
import re
from dataclasses import replace

from unidiff.constants import DEV_NULL, RE_HUNK_HEADER
from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from sm12x_patcher.diffs.model import FileDiff, Hunk
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.text import BOM, decode, encode, split_lines

_GIT_FIELD = re.compile(
    r"((?:old|new|deleted file|new file) mode|(?:rename|copy) (?:from|to)"
    r"|(?:dis)?similarity index|index) (.*)"
)
_BINARY = re.compile(r"GIT binary patch$|Binary files? .* (differ|has changed)$")
_TIMESTAMP = re.compile(r"\t.*| +(\d{4}-\d\d-\d\d|[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+) \d\d:\d\d.*")
_EPOCH = re.compile(r"\s(1970-01-01|1969-12-31) \d\d:\d\d:00(\.0+)? [-+]\d{4}$")
_AFTER_HUNK = ("@@", "diff ", "--", "From ", "Index: ", "Only in ", "```")
# Editors chop blank lines off the end of a file; a hunk that lacks more was cut short.
_MOST_CHOPPED = 3


def read_diff(text: str, name: str, *, first_line: int = 1) -> list[FileDiff]:
    """The files that a diff changes, in order. `name` and `first_line` serve the messages."""
    return _Reader(text, name, first_line).files()


class _Reader:
    def __init__(self, text: str, name: str, first_line: int) -> None:
        self.lines = split_lines(text.removeprefix(BOM))
        # CRLF on a header is the editor's doing. On hunk lines alone it is the patched file's.
        if any(line.startswith(("@@", "diff ")) and line.endswith("\r\n") for line in self.lines):
            self.lines = [re.sub(r"\r\n\Z", "\n", line) for line in self.lines]
        if self.lines and not self.lines[-1].endswith("\n"):
            self.lines[-1] += "\n"
        self.name, self.first_line, self.at = name, first_line, 0

    def peek(self, ahead: int = 0) -> str:
        return self.lines[self.at + ahead] if self.at + ahead < len(self.lines) else ""

    def error(self, at: int, problem: str) -> Sm12xError:
        return Sm12xError(f"{self.name}, line {at + self.first_line}: {problem}")

    def at_paths(self) -> bool:
        return self.peek().startswith("--- ") and self.peek(1).startswith("+++ ")

    def files(self) -> list[FileDiff]:
        files: list[FileDiff] = []
        in_message = True
        while line := self.peek():
            if line.startswith("diff --git ") or self.at_paths():
                files.append(self.file())
                in_message = False
                continue
            if _BINARY.match(line):
                raise self.error(self.at, "a binary change cannot be carried. Take it out.")
            if line.startswith(("diff --cc ", "diff --combined ", "*" * 15 + "\n")):
                raise self.error(self.at, "this is not a unified diff. Make one with `diff -u`.")
            if line.startswith("@@") and not in_message:
                raise self.error(self.at, "stray text cuts this hunk off from its file. Remove it.")
            in_message = in_message or line.startswith("From ")
            self.at += 1
        return files

    def file(self) -> FileDiff:
        start = self.at
        fields: dict[str, str] = {}
        names: list[str | None] = []
        if self.peek().startswith("diff --git "):
            both = self.peek()[len("diff --git ") :].rstrip()
            names = [_unquote(both[: len(both) // 2]), _unquote(both[len(both) // 2 + 1 :])]
            self.at += 1
            while field := _GIT_FIELD.match(self.peek()):
                fields[field[1]] = field[2].rstrip()
                self.at += 1
        if any(value.endswith(("120000", "160000")) for value in _modes(fields)):
            raise self.error(start, "a link or a submodule cannot be carried. Take it out.")
        hunks: list[Hunk] = []
        if self.at_paths():
            names = [_header_path(self.peek()), _header_path(self.peek(1))]
            self.at += 2
            while self.peek().startswith("@@"):
                hunks.append(self.hunk())
        if _BINARY.match(self.peek()):
            raise self.error(self.at, "a binary change cannot be carried. Take it out.")
        if not hunks and (self.peek().startswith(("@@", "--- ", "+++ ")) or not _whole(fields)):
            raise self.error(start, "the header of this file is not followed by a hunk. Mend it.")
        old, new = _paths(names, fields)
        old_name = ""
        if old and new and old != new and not {"rename to", "copy to"} & set(fields):
            # Without git's word for it, two names are a file and its backup, never a rename.
            old_name = old
            old = new = old if _is_backup(new, old) else new
        if old is None and new is None:
            raise self.error(start, "this header names no file. Mend it.")
        for path in (old, new):
            if path is not None and (not path or "\0" in path or ".." in path.split("/")):
                raise self.error(start, f"the path {path!r} leaves the target. Mend the header.")
        return FileDiff(
            old,
            new,
            tuple(hunks),
            copy="copy to" in fields,
            line=start + self.first_line,
            old_name=old_name,
            was_executable=_is_executable(fields.get("old mode", fields.get("deleted file mode"))),
            executable=_is_executable(fields.get("new mode", fields.get("new file mode"))),
        )

    def hunk(self) -> Hunk:
        start = self.at
        header = RE_HUNK_HEADER.match(self.peek())
        if header and any(len(number or "") > 9 for number in header.groups()[:4]):
            raise self.error(start, "the numbers in this hunk header are too large. Mend them.")
        stated = (int(header[2] or 1), int(header[4] or 1)) if header else (0, 0)
        self.at += 1
        body, old, new = self.body(*stated)
        if (old, new) != stated and self.peek() and not self.peek().startswith(_AFTER_HUNK):
            raise self.error(self.at, "a line in a hunk must start with ' ', '-' or '+'. Mend it.")
        if old < stated[0] or new < stated[1]:
            chopped = stated[0] - old
            if chopped != stated[1] - new or chopped > _MOST_CHOPPED:
                raise self.error(
                    start,
                    f"the hunk has {old} old and {new} new lines, and its header says {stated[0]} "
                    f"and {stated[1]}. If nothing is missing, correct the header.",
                )
            body, (old, new) = body + [" \n"] * chopped, stated
        hunk = Hunk(self.parse(body, old, new, start), line=start + self.first_line)
        if not header:
            return hunk
        return replace(hunk, scope=header[5].strip(), offset=int(header[1]) - bool(stated[0]))

    def body(self, stated_old: int, stated_new: int) -> tuple[list[str], int, int]:
        """All lines that look like the hunk's, whatever its header says, and their counts."""
        body: list[str] = []
        old = new = 0
        while (line := self.peek()).startswith((" ", "-", "+", "\\", "\n", "\r\n")):
            complete = old >= stated_old and new >= stated_new
            signature = line.rstrip() in ("--", "---") and not self.peek(1).startswith(("+", "-"))
            next_file = self.at_paths() and self.peek(2).startswith("@@")
            last_pair = (old + 1, new + 1) == (stated_old, stated_new) and line[4:6] != "a/"
            if (complete and signature) or (next_file and not last_pair):
                break
            body.append(line)
            old += line[0] not in "+\\"
            new += line[0] not in "-\\"
            self.at += 1
        while body and not body[-1].strip() and old > stated_old and new > stated_new:
            body.pop()
            old, new = old - 1, new - 1
        return body, old, new

    def parse(self, body: list[str], old: int, new: int, start: int) -> tuple[tuple[str, str], ...]:
        if not any(line[0] in "+-" for line in body):
            raise self.error(start, "this hunk changes nothing. Mend it or take it out.")
        try:
            parsed = PatchSet(["--- a\n", "+++ b\n", f"@@ -1,{old} +1,{new} @@\n", *body])[0][0]
        except UnidiffParseError as error:
            raise self.error(start, f"this hunk cannot be read ({error}). Mend it.") from error
        lines = [(line.line_type, line.value) for line in parsed if line.line_type != "\\"]
        # The marker is in the language of whoever ran diff, so only its backslash counts.
        markers = [index for index, line in enumerate(body) if line[0] == "\\"]
        for seen, index in enumerate(markers):
            sign, text = lines[index - seen - 1]
            later = {other for other, _ in lines[index - seen :]}
            if index == seen or later - {"-": {"+"}, "+": {"-"}, " ": set()}[sign]:
                raise self.error(start + index + 1, "only a last line can lack its newline.")
            lines[index - seen - 1] = (sign, text.removesuffix("\n"))
        return tuple(lines)


def _modes(fields: dict[str, str]) -> list[str]:
    modes = [value for key, value in fields.items() if key.endswith("mode")]
    return modes + fields.get("index", "").split()[1:]


def _is_executable(mode: str | None) -> bool | None:
    return None if mode is None else mode.endswith(("755", "775", "777", "744", "700"))


def _whole(fields: dict[str, str]) -> bool:
    """Whether a git header is a change by itself: a rename, a copy, a mode or an empty file."""
    if "new file mode" in fields or "deleted file mode" in fields:
        return "e69de29" in fields.get("index", "e69de29")
    return "index" not in fields and any(key.endswith((" to", "mode")) for key in fields)


def _header_path(line: str) -> str | None:
    path = _unquote(_TIMESTAMP.sub("", line[4:].rstrip()))
    # `diff -N` dates a missing file at the epoch.
    return None if path == DEV_NULL or _EPOCH.search(line.rstrip()) else path


def _unquote(path: str) -> str:
    if len(path) > 1 and path[0] == path[-1] == '"':
        return decode(re.sub(rb'\\([0-3][0-7]{2}|[abtnvfr"\\])', _unescape, encode(path[1:-1])))
    return path.replace("\\", "/")


def _unescape(match: re.Match[bytes]) -> bytes:
    return codecs.decode(match[0], "unicode_escape").encode("latin-1")


def _paths(names: list[str | None], fields: dict[str, str]) -> tuple[str | None, str | None]:
    for kind in ("rename", "copy"):
        if f"{kind} from" in fields and f"{kind} to" in fields:
            return _unquote(fields[f"{kind} from"]), _unquote(fields[f"{kind} to"])
    old, new = (name and re.sub(r"^[ab]/", "", name) for name in names)
    if "new file mode" in fields:
        old = None
    if "deleted file mode" in fields:
        new = None
    return old, new


def _is_backup(path: str, of: str) -> bool:
    name, other = path.rpartition("/")[2], of.rpartition("/")[2]
    return name != other and name.startswith(other)
