"""The record that stands beside an imported diff: what it meant on its base."""

import hashlib
import json

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sm12x_patcher.diffs.carry.meaning import Unit
from sm12x_patcher.diffs.carry.statements import find, parse_statements
from sm12x_patcher.errors import Sm12xError

FORMAT = 1


class FileRecord(Struct, frozen=True, omit_defaults=True):
    # Digests of the whole file.
    before: str
    after: str
    # With no units and no imports, the file is changed by its hunks' exact text.
    units: tuple[Unit, ...] = ()
    imports: tuple[str, str] = ("", "")
    # Other files of the base with the same name. The file has not moved to one of them.
    twins: tuple[str, ...] = ()

    def reversed(self) -> "FileRecord":
        units = tuple(replace(unit, before=unit.after, after=unit.before) for unit in self.units)
        return FileRecord(self.after, self.before, units, self.imports[::-1], self.twins)


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    format: int
    # The digest of the diff that this describes.
    diff: str
    files: dict[str, FileRecord]
    # A diff of the optional files that the base lacks, such as tests where it is a wheel.
    spare: str = ""
    # What the diff newly imports from the package, of the names that the base's source has.
    provided: tuple[str, ...] = ()

    def dump(self) -> bytes:
        return (json.dumps(msgspec.to_builtins(self), indent=1) + "\n").encode()


def digest(data: bytes | None) -> str:
    """The same whichever line endings a checkout or an editor has chosen."""
    if data is None:
        return ""
    return hashlib.sha256(data.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"")).hexdigest()[:16]


def load_record(data: bytes, name: str) -> Record:
    try:
        table = json.loads(data)
        if isinstance(table, dict) and table.get("format") != FORMAT:
            raise Sm12xError(
                f"{name} is not in format {FORMAT}, which this sm12x reads. Upgrade it."
            )
        record = msgspec.convert(table, Record)
        for unit in (unit for file in record.files.values() for unit in file.units):
            for text in (unit.before, unit.after):
                if not find(parse_statements(text), unit.scope.rpartition(".")[2]):
                    raise ValueError(f"{unit.scope} is not in its own text")
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Sm12xError(f"{name} is damaged ({error}). Restore it, or import again.") from error
    return record
