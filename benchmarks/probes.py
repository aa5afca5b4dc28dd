"""Runs every probe on every release, and prints where result and state disagree.

`needed` must reproduce, and pass once the fix is applied. `applied` and `landed` must pass.
`absent` must not reproduce. The interpreter needs the `probe` extra.
"""

import argparse
import sys
from collections import Counter, defaultdict

from sm12x_patcher.patchsets.choice import Choice, conflict
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.system.cache import cache_folder
from sm12x_patcher.workflows.probe import probe
from tests.releases import RELEASES, unpacked


def agrees(found):
    if found.state == "needed":
        return (found.before, found.after) == ("reproduced", "passed")
    if found.state in ("applied", "landed"):
        return found.result == "passed"
    return found.state != "absent" or found.result != "reproduced"


def batches(fixes):
    """Return the fixes in lists that hold no two which conflict."""
    found = []
    for fix in fixes:
        for batch in found:
            if not any(conflict(fix, other) for other in batch):
                batch.append(fix)
                break
        else:
            found.append([fix])
    return found


def probe_release(engine, version, patch_set, arguments):
    fixes = [
        fix
        for fix in patch_set.fixes(patch_set.engine(engine))
        if (patch_set.root / "recipes" / engine / f"{fix.id}.probe.py").exists()
        and (not arguments.fix or fix.id in arguments.fix)
    ]
    for batch in batches(fixes):
        ids = [fix.id for fix in batch]
        report = probe(
            unpacked(engine, version),
            choice=Choice(only=ids),
            python=arguments.python,
            compare=True,
            device="simulated",
            # Triton then compiles each distinct kernel once for all releases.
            triton_cache=cache_folder() / "triton",
        )
        yield from (found for found in report.targets[0].probes if found.id in ids)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", metavar="ENGINE[==VERSION]")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--fix", action="append")
    arguments = parser.parse_args()
    patch_set = PatchSet()
    releases = [(engine, version) for engine in RELEASES for version in RELEASES[engine]]
    if arguments.releases:
        named = set(arguments.releases)
        releases = [pair for pair in releases if named & {pair[0], "==".join(pair)}]

    counts, disagreements = defaultdict(Counter), 0
    for engine, version in releases:
        for found in probe_release(engine, version, patch_set, arguments):
            counts[engine, found.id][found.state if agrees(found) else "DISAGREE"] += 1
            if not agrees(found):
                disagreements += 1
                results = f"{found.state}, {found.before} -> {found.after}"
                detail = " ".join(found.detail.split())
                print(f"{engine} {version} {found.id}: {results}. {detail}", flush=True)
    for (engine, fix), states in sorted(counts.items()):
        print(f"{engine:<8}{fix:<34}", ", ".join(f"{n} {state}" for state, n in states.items()))
    total = sum(counts.values(), Counter())
    print(f"{len(releases)} releases, {total.total()} pairs of release and fix:")
    print(", ".join(f"{n} {state}" for state, n in total.items()))
    return 1 if disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
