"""Shows and clears the cache."""

from msgspec import Struct

from sm12x_patcher.system import cache as storage


class CacheReport(Struct, kw_only=True):
    folder: str
    # All sizes are in bytes.
    size: int
    limit: int
    # The size of each kind of content.
    parts: dict[str, int]
    freed: int


def cache(*, clear: bool = False) -> CacheReport:
    """Report what the cache holds. With `clear`, delete it first."""
    freed = 0
    parts = {}
    for part in storage.PARTS:
        if clear:
            for entry in storage.entries(part):
                storage.delete(entry)
                freed += entry.size
        parts[part] = sum(entry.size for entry in storage.entries(part))
    return CacheReport(
        folder=str(storage.cache_folder()),
        size=sum(parts.values()),
        limit=storage.size_limit(),
        parts=parts,
        freed=freed,
    )
