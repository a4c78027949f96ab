"""Progress on standard error: a live bar on a terminal, plain lines elsewhere."""

import collections
import datetime
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from keras_pointkan.progress import Progress

if TYPE_CHECKING:
    import rich.progress

SECONDS_BETWEEN_LINES = 30
RECENT_STEPS = 200


class _RateTracker(Progress):
    """Tracks the recent rate, which excludes compilation and follows a change of point count."""

    def start(self, title: str, total: int, unit: str, done: int = 0) -> None:
        self.title = title
        self.total = total
        self.unit = unit
        self.done = done
        self.recent: collections.deque[tuple[float, int]] = collections.deque(maxlen=RECENT_STEPS)

    def advance(self, count: int, detail: str = "") -> None:
        self.done = min(self.done + count, self.total)
        now = time.perf_counter()
        self.recent.append((now, self.done))
        start_time, start_done = self.recent[0]
        if self.done > start_done and now > start_time:
            rate = (self.done - start_done) / (now - start_time)
            remaining = datetime.timedelta(seconds=round((self.total - self.done) / rate))
            speed = f"{rate / 1e6:.1f} MB" if self.unit == "bytes" else f"{rate:,.0f} {self.unit}"
            self._show_status(f"{detail}  {speed}/s  {remaining} left".strip())

    def _show_status(self, status: str) -> None:
        raise NotImplementedError


class PlainProgress(_RateTracker):
    """Prints a status line at intervals, for a log."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self.translate = translate
        self.last_line_time = time.monotonic()

    def note(self, text: str) -> None:
        print(self.translate(text), file=sys.stderr, flush=True)

    def _show_status(self, status: str) -> None:
        if time.monotonic() - self.last_line_time >= SECONDS_BETWEEN_LINES:
            self.last_line_time = time.monotonic()
            self.note(f"{self.title} {self.done / self.total:.0%}  {status}")


class LiveProgress(_RateTracker):
    """Draws a progress bar, for a terminal."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        from rich.console import Console

        self.translate = translate
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.bar: rich.progress.Progress | None = None

    def note(self, text: str) -> None:
        self.console.print(self.translate(text), soft_wrap=True)

    def start(self, title: str, total: int, unit: str, done: int = 0) -> None:
        import rich.progress

        super().start(title, total, unit, done)
        self.bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=None),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            console=self.console,
            transient=True,
            refresh_per_second=4,
        )
        self.task = self.bar.add_task(title, total=total, completed=done, status="starting")
        self.bar.start()

    def _show_status(self, status: str) -> None:
        if self.bar:
            self.bar.update(self.task, completed=self.done, status=status)

    def stop(self) -> None:
        if self.bar:
            self.bar.stop()
            self.bar = None


def make_progress(translate: Callable[[str], str]) -> Progress:
    """Return the display that suits standard error. `translate` rewrites each note."""
    return LiveProgress(translate) if sys.stderr.isatty() else PlainProgress(translate)
