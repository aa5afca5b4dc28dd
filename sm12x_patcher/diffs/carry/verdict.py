"""What carrying a change can find."""

from dataclasses import dataclass, field
from enum import Enum, auto


class Presence(Enum):
    NEEDED = auto()
    PRESENT = auto()
    # The change is there, but its surroundings differ too much to call it upstream's own.
    LOOSE = auto()
    # What the patch removes is gone, which counts only beside a change that is present.
    VANISHED = auto()


@dataclass
class Carried:
    verdicts: list[Presence] = field(default_factory=list)
    # New contents, where something is needed. None deletes a file.
    changes: dict[str, bytes | None] = field(default_factory=dict)
    places: list[tuple[str, int]] = field(default_factory=list)
    # Optional files whose hunks did not fit.
    left_out: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Presence:
        order = (Presence.NEEDED, Presence.LOOSE, Presence.PRESENT)
        return next((verdict for verdict in order if verdict in self.verdicts), Presence.LOOSE)
