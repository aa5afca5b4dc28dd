"""The fixes as a series of mails, for `git am` and quilt."""

from email.header import Header
from email.utils import formataddr
from pathlib import Path

from sm12x_patcher.analysis.markers import strip_markers
from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.errors import AttentionError, Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet, Sets
from sm12x_patcher.planning.model import Change, FixPlan
from sm12x_patcher.planning.planner import DEFAULTS, plan
from sm12x_patcher.planning.undo import all_layers, without
from sm12x_patcher.text import decode, encode
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.context import open_context
from sm12x_patcher.workflows.report import Report, describe
from sm12x_patcher.workflows.workspace import real_paths
from sm12x_patcher.writing import messages
from sm12x_patcher.writing.transaction import Folder, locked

# Git's own mark of a patch mail. The null commit tells ours from those of `git format-patch`.
_FIRST_LINE = f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n"


class ExportReport(Report, kw_only=True):
    folder: str
    # The names in `series`, in order.
    patches: list[str]


def export(
    target: str | Path | None,
    output: str | Path,
    *,
    upstream: bool = False,
    keep_going: bool = False,
    patch_set: Sets = None,
    choice: Choice = DEFAULTS,
    engine: str | None = None,
    index_url: str | None = None,
) -> ExportReport:
    """The series is for the target without our fixes. `upstream` leaves our comments out."""
    context = open_context(target, patch_set, choice, engine, index_url)
    found, patch_set = context.target, context.patch_set
    planned = plan(_unpatched(found, patch_set), patch_set, choice, edit=True)
    report = ExportReport(targets=[describe(planned)], folder=str(output), patches=[])
    if planned.blocked and not keep_going:
        report.notices.append(
            "Nothing was written, because a chosen fix needs attention. Leave it out with "
            "--skip, or export the others with --keep-going."
        )
        return report
    mails = {
        f"{number:04}-{step.fix.id}.patch": _mail(found, step, number, len(planned.steps), upstream)
        for number, step in enumerate(planned.steps, 1)
    }
    report.patches = list(mails)
    if not mails:
        report.notices.append("The series is empty: no chosen fix is needed.")
    if any(b"\r\n" in mail for mail in mails.values()):
        report.notices.append("Some files have CRLF line endings: use `git am --keep-cr`.")
    with locked(Path(output), create=True) as folder:
        wanted = _earlier_series(folder) | mails
        wanted["series"] = encode("".join(f"{name}\n" for name in mails))
        folder.write({name: (folder.read(name), data) for name, data in wanted.items()})
    report.notices += folder.notices
    return report


def _unpatched(target: Target, patch_set: PatchSet) -> Target:
    layers = all_layers(target, patch_set)
    for layer in layers:
        for path, reason in layer.stuck.items():
            raise AttentionError(
                f"{layer.id} is applied to {path}, and {reason}. Export from an unpatched tree."
            )
    return without(target, layers)


def _mail(target: Target, step: FixPlan, number: int, total: int, upstream: bool) -> bytes:
    changes = real_paths(target, step.changes)
    if upstream:
        changes = {path: Change(*map(_unmarked, pair)) for path, pair in changes.items()}
    subject = messages.subject(step.fix)
    if not subject.isascii():
        subject = Header(subject, "utf-8").encode()
    return encode(
        f"{_FIRST_LINE}From: {formataddr(messages.author(step.fix) or messages.NOBODY)}\n"
        f"Subject: [PATCH {number}/{total}] {subject}\n"
        "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\n"
        "Content-Transfer-Encoding: 8bit\n\n"
        f"{messages.body(step.fix, ours=not upstream)}---\n{make_diff(changes)}"
    )


def _unmarked(data: bytes | None) -> bytes | None:
    return data and encode(strip_markers(decode(data)))


def _earlier_series(folder: Folder) -> dict[str, bytes | None]:
    """Removes the last export's mails, which `git am *.patch` would take too."""
    names = decode(folder.read("series") or b"").split()
    for name in names:
        mail = folder.read(name)
        if not name.endswith(".patch") or (mail and not mail.startswith(encode(_FIRST_LINE))):
            raise Sm12xError(f"{folder.root} holds a series of your own. Name another folder.")
    return dict.fromkeys(names)
