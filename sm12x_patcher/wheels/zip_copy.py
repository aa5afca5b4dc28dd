"""Copies a zip's members into a new zip as they are, without unpacking them."""

import copy
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile, ZipInfo

# A local header's signature, and the lengths of the name and the extra fields that follow it.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_SIZES_FOLLOW_DATA = 0x08
_CHUNK = 4 << 20


def copy_members(source: Path, names: Mapping[ZipInfo, str], destination: ZipFile) -> None:
    """Add members of `source`, each under its new name, to a zip that is open for writing."""
    out = destination.fp
    assert out is not None
    with source.open("rb") as stream:
        for member, name in names.items():
            header = copy.copy(member)
            header.filename = header.orig_filename = name
            # zipfile adds a ZIP64 field where one is needed. uv refuses one that is left over.
            header.extra = b""
            header.flag_bits &= ~_SIZES_FOLLOW_DATA
            header.header_offset = destination.start_dir
            local_header = header.FileHeader()
            out.write(local_header)
            _seek_to_data(stream, member)
            left = member.compress_size
            while left and (chunk := stream.read(min(left, _CHUNK))):
                left -= out.write(chunk)
            if left:
                raise BadZipFile(f"{member.filename} is cut short")
            destination.start_dir += len(local_header) + member.compress_size
            destination.filelist.append(header)
            destination.NameToInfo[name] = header


def _seek_to_data(stream: BinaryIO, member: ZipInfo) -> None:
    stream.seek(member.header_offset)
    header = stream.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
    signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    if signature != b"PK\3\4":
        raise BadZipFile(f"the header of {member.filename} is damaged")
    stream.seek(name_length + extra_length, os.SEEK_CUR)
