"""A remote repository in the cache: its history, and only those files that are read."""

from sm12x_patcher.system import cache
from sm12x_patcher.system.credentials import without_credentials
from sm12x_patcher.system.git import Repository, safe_ref, safe_url
from sm12x_patcher.system.progress import progress
from sm12x_patcher.text import encode

_FETCH = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--filter=blob:none")


class Mirror(Repository):
    def __init__(self, url: str, purpose: str = "history") -> None:
        """Open the mirror for one purpose: a shallow fetch would cut another's history."""
        self._shown = without_credentials(safe_url(url))
        super().__init__(cache.cache_folder() / "git" / cache.key(self._shown, purpose), bare=True)
        with cache.locked(self.folder):
            self.folder.mkdir(exist_ok=True)
            if not any(self.folder.iterdir()):
                object_format = self.object_format_of(url)
                self.run(
                    "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}"
                )
            self.run("config", "remote.origin.url", self.reach(url))
        cache.mark_used(self.folder)
        cache.trim()

    def fetch_history(self) -> None:
        """Fetch all tags, and the default branch as HEAD."""
        with cache.locked(self.folder), progress(f"Fetching {self._shown}", None):
            words = self.run("ls-remote", "--symref", "origin", "HEAD").split()
            branch = safe_ref(words[1]) if words[:1] == ["ref:"] else "refs/heads/default"
            self._fetch("--prune", "+refs/tags/*:refs/tags/*")
            if words:
                self._fetch(f"+HEAD:{branch}")
            self.run("symbolic-ref", "HEAD", branch)

    def fetch_revision(self, ref: str) -> str:
        """Fetch one commit, and return its ref's name here."""
        local = f"refs/tags/{safe_ref(ref)}"
        with cache.locked(self.folder):
            if self.commit_of(local) is None:
                with progress(f"Fetching {ref} from {self._shown}", None):
                    self._fetch("--depth=1", f"+{ref}:{local}")
        return local

    def fetch_files(self, commit: str, ids: list[str]) -> None:
        """Fetch files in one request, where git left alone would make one for each."""
        listed = self.run("rev-list", "--objects", "--missing=print", "--no-walk", commit)
        missing = {line[1:] for line in listed.split("\n") if line.startswith("?")} & set(ids)
        if missing:
            self.run(
                *("-c", "fetch.negotiationAlgorithm=noop", "fetch", *_FETCH, "origin", "--stdin"),
                stdin=encode("".join(f"{name}\n" for name in missing)),
            )

    def _fetch(self, *args: str) -> None:
        self.run("fetch", *_FETCH, "origin", *args)
