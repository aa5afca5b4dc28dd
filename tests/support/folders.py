"""Writing files, and looking at what a folder holds."""


def write(root, files):
    """Replace each file, as an installer does. None deletes one."""
    for path, data in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).unlink(missing_ok=True)
        if data is not None:
            (root / path).write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def edit(path, old, new):
    data = path.read_bytes()
    assert old in data
    write(path.parent, {path.name: data.replace(old, new)})


def snapshot(root):
    """Every file, and every empty folder as None, but nothing of git's."""
    paths = (path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts)
    return {
        path.relative_to(root).as_posix(): path.read_bytes() if path.is_file() else None
        for path in paths
        if not path.is_dir() or not any(path.iterdir())
    }


def sources(root):
    """A snapshot without our own records."""
    return {path: data for path, data in snapshot(root).items() if not path.startswith(".sm12x/")}


def contents(root):
    """Every file, git's own too."""
    files = (path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}
