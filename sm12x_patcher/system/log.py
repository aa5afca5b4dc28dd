"""The log that `--verbose` shows: each program that is run, and each download."""

import logging

log = logging.getLogger("sm12x_patcher")


def show_log() -> None:
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)


def hide_log() -> None:
    log.handlers = []
    log.setLevel(logging.NOTSET)
