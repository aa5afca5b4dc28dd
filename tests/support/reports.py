"""Reading what a command printed."""


def states(outcome):
    """Each fix's state in a `--json` report of one target."""
    (target,) = outcome.json["targets"]
    return states_in(target)


def states_in(report):
    return {fix["id"]: fix["state"] for fix in report["fixes"]}


def said(outcome):
    """What went to stderr, without its line wrapping."""
    return " ".join(outcome.err.split())
