"""Progress reporting for long-running calls."""

import logging

logger = logging.getLogger("keras_pointkan")


class Progress:
    """Receives progress events. Subclass it to display them.

    This base class logs notes at the `INFO` level to the `keras_pointkan` logger, and ignores all
    other events.
    """

    def note(self, text: str) -> None:
        """Report the one-line message `text`."""
        logger.info(text)

    def start(self, title: str, total: int, unit: str, done: int = 0) -> None:
        """Begin the job `title`, which has `total` of `unit`, of which `done` are complete."""

    def advance(self, count: int, detail: str = "") -> None:
        """Report that `count` more units are complete, with the status text `detail`."""

    def stop(self) -> None:
        """End the current job."""


SILENT = Progress()
