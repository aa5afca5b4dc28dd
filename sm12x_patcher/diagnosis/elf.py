"""What a shared library needs and offers, read from its file."""

import struct
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from sm12x_patcher.text import decode

# A 64-bit symbol's name, binding and section. pyelftools takes seconds to list a large table.
_SYMBOL = struct.Struct("<IBxH16x")
_GLOBAL, _UNDEFINED = 1, 0


@dataclass(frozen=True)
class SharedLibrary:
    needed: list[str]
    # Where it tells the loader to look.
    search_path: list[Path]
    _symbols: bytes
    _strings: bytes

    def undefined(self) -> set[str]:
        """Return the symbols that another library must define."""
        return {
            self._name_at(start)
            for start, info, section in _SYMBOL.iter_unpack(self._symbols)
            if section == _UNDEFINED and info >> 4 == _GLOBAL
        }

    def defined(self) -> set[str]:
        symbols = _SYMBOL.iter_unpack(self._symbols)
        return {self._name_at(start) for start, _, section in symbols if section != _UNDEFINED}

    def _name_at(self, start: int) -> str:
        return decode(self._strings[start : self._strings.find(b"\0", start)])


def read_library(path: Path) -> SharedLibrary | None:
    """Return None for a file that is no 64-bit shared library, or is damaged."""
    try:
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            dynamic, symbols, strings = map(
                elf.get_section_by_name, (".dynamic", ".dynsym", ".dynstr")
            )
            if elf.elfclass != 64 or not (
                isinstance(dynamic, DynamicSection) and symbols and strings
            ):
                return None
            tags = [vars(tag) for tag in dynamic.iter_tags()]
            needed = [tag["needed"] for tag in tags if "needed" in tag]
            listed = ":".join(
                tag[key] for tag in tags for key in ("runpath", "rpath") if key in tag
            )
            for origin in ("${ORIGIN}", "$ORIGIN"):
                listed = listed.replace(origin, str(path.parent))
            folders = [Path(folder) for folder in listed.split(":") if folder]
            return SharedLibrary(needed, folders, symbols.data(), strings.data())
    except (ELFError, OSError, OverflowError, ValueError):
        return None
