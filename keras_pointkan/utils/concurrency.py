"""Ordered thread pools. The readers and ONNX Runtime do most of their work without the GIL."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_THREADS = 16
MAX_PENDING_BYTES = 64 << 20  # total size of the files in progress; a larger file runs alone


def get_cpu_count() -> int:
    """Return the number of cores in this process's affinity mask."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _get_file_size(item: object) -> int:
    return item.stat().st_size if isinstance(item, Path) and item.is_file() else 0


def map_ordered(
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int | None = None
) -> Iterator[Future[Result]]:
    """Apply `function` to `items` in a thread pool, with bounded read-ahead.

    Args:
        function: Called once per item, in a worker thread.
        items: The arguments. Those that are file paths count towards `MAX_PENDING_BYTES`.
        thread_count: The size of the pool. By default, the number of cores, up to `MAX_THREADS`.

    Yields:
        One future per item, in the order of `items`.
    """
    thread_count = thread_count or min(get_cpu_count(), MAX_THREADS)
    pending: collections.deque[tuple[Future[Result], int]] = collections.deque()
    with ThreadPoolExecutor(thread_count) as pool:
        try:
            for item in items:
                size = _get_file_size(item)
                while pending and (
                    len(pending) > 2 * thread_count
                    or size + sum(other for _, other in pending) > MAX_PENDING_BYTES
                ):
                    yield pending.popleft()[0]
                pending.append((pool.submit(function, item), size))
            while pending:
                yield pending.popleft()[0]
        finally:
            pool.shutdown(cancel_futures=True)


def prefetch(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items` in order, computing each in a thread while the previous one is in use."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item
