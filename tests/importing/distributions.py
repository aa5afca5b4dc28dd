"""Small distributions, as installed folders and as wheels."""

from tests.support.archives import record_hash, zip_bytes
from tests.support.folders import write


def installed(name, version, files, *, requires=()):
    """Return the files with their `.dist-info`."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    rows = [f"{path},{record_hash(text.encode())},{len(text)}\n" for path, text in files.items()]
    return {**files, f"{info}/RECORD": "".join([*rows, f"{info}/RECORD,,\n"])}


def wheel_name(name, version):
    return f"{name.replace('-', '_')}-{version}-py3-none-any.whl"


def publish(server, version, files):
    files = installed("toy", version, {"toy/__init__.py": "", **files})
    server.files[wheel_name("toy", version)] = zip_bytes(files)
    return files


def local_index(folder, name, version, files, **metadata):
    """Put a wheel on an index that is a folder, and return the files that it installs."""
    files = installed(name, version, files, **metadata)
    write(folder, {f"{name}/{wheel_name(name, version)}": zip_bytes(files)})
    return files
