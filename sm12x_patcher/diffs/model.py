"""A diff as the tool holds it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hunk:
    # A sign (" ", "-" or "+") and a line. Only a file's last line can lack its ending.
    lines: tuple[tuple[str, str], ...]
    scope: str = ""
    # How many lines the header says stand before the hunk; None if it has no numbers.
    offset: int | None = None
    # Where the header is in the diff.
    line: int = 0

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]

    @property
    def new(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "-"]

    def reversed(self) -> "Hunk":
        opposite = {" ": " ", "-": "+", "+": "-"}
        lines = tuple((opposite[sign], text) for sign, text in self.lines)
        return Hunk(lines, self.scope, None, self.line)


@dataclass(frozen=True)
class FileDiff:
    # None stands for no file. Two different paths are a rename, unless `copy` is set.
    old_path: str | None
    new_path: str | None
    hunks: tuple[Hunk, ...] = ()
    copy: bool = False
    line: int = 0
    # The name after `---`, where it differs and the file is not renamed.
    old_name: str = ""
    # The executable bit before and after. None where the diff does not state it, as for a file
    # whose mode stays as it is. A new file states only the second, a deleted one the first.
    was_executable: bool | None = None
    executable: bool | None = None

    @property
    def path(self) -> str:
        return self.new_path or self.old_path or ""

    def reversed(self) -> "FileDiff":
        return FileDiff(
            self.new_path,
            self.old_path,
            tuple(hunk.reversed() for hunk in self.hunks),
            self.copy,
            self.line,
            was_executable=self.executable,
            executable=self.was_executable,
        )
