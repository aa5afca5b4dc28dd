"""Making archives, and a strict reader for patched wheels."""

import base64
import csv
import hashlib
import io
import tarfile
import zipfile
from email import message_from_bytes

from packaging.utils import parse_wheel_filename


def zip_bytes(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return out.getvalue()


def tar_bytes(files):
    """A value is the file's text, or the attributes of a member without content."""
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            data = content.encode() if isinstance(content, str) else b""
            for key, value in content.items() if isinstance(content, dict) else ():
                setattr(member, key, value)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def read_sound(path):
    """The wheel's files, once its name, folder, METADATA and RECORD are seen to agree."""
    name, version, _, _ = parse_wheel_filename(path.name)
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    with zipfile.ZipFile(path) as wheel:
        names = [name for name in wheel.namelist() if not name.endswith("/")]
        files = {name: wheel.read(name) for name in names}
    assert len(files) == len(names)
    assert {name.split("/")[0] for name in files if ".dist-info/" in name} == {info}
    assert message_from_bytes(files[f"{info}/METADATA"])["Version"] == str(version)
    expected = {name: [record_hash(data), str(len(data))] for name, data in files.items()}
    rows = csv.reader(files[f"{info}/RECORD"].decode().splitlines())
    assert {row[0]: row[1:] for row in rows} == {**expected, f"{info}/RECORD": ["", ""]}
    return {name.replace(info, "INFO"): data for name, data in files.items()}
