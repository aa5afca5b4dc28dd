"""Reads pip's settings from where pip documents them; pip itself need not be installed."""

import configparser
import os
import sys
from pathlib import Path

from platformdirs import PlatformDirs

from sm12x_patcher.errors import Sm12xError


def pip_setting(key: str) -> str | None:
    if value := os.environ.get("PIP_" + key.upper().replace("-", "_")):
        return value
    settings: dict[str, str] = {}
    for path in _files():
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError):
            # The parser's own message quotes the line, which may hold a password.
            raise Sm12xError(f"Cannot read pip's settings in {path}. Mend that file.") from None
        for section in parser.sections():
            settings |= {f"{section}.{k.replace('_', '-')}": v for k, v in parser.items(section)}
    return settings.get(f"install.{key}") or settings.get(f"global.{key}")


def _files() -> list[Path]:
    """Later files override earlier ones."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    places = PlatformDirs("pip", appauthor=False, multipath=True, roaming=True)
    folders = [*places.site_config_dir.split(os.pathsep), "/etc"]
    if not os.path.exists(named):
        folders += [os.path.expanduser("~/.pip"), places.user_config_dir]
    folders.append(os.environ.get("VIRTUAL_ENV") or sys.prefix)
    return [Path(folder, name) for folder in folders] + ([Path(named)] if named else [])
