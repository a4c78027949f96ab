"""A Dask cluster as a `concurrent.futures` executor."""

import concurrent.futures
import contextlib
from collections.abc import Iterator

from ...progress import Progress
from ...utils.errors import PointKANError

CONNECT_TIMEOUT_SECONDS = 10


@contextlib.contextmanager
def connect_executor(address: str, progress: Progress) -> Iterator[concurrent.futures.Executor]:
    """Yield an executor that submits to the Dask scheduler at `address`.

    Raises:
        PointKANError: If Dask is missing, the scheduler does not answer, or the workers fail.
    """
    try:
        import distributed
    except ModuleNotFoundError:
        raise PointKANError(
            "`scheduler` needs Dask. Run: pip install 'keras-pointkan[dask]'"
        ) from None
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PointKANError(f"Cannot connect to the Dask scheduler {address}: {error}") from None
    with client:
        if not client.nthreads():
            progress.note(f"The scheduler {address} has no workers yet. Waiting for one.")
        try:
            # A tile's result depends on files, so Dask must not reuse one for equal arguments.
            yield client.get_executor(pure=False)
        except (distributed.KilledWorker, concurrent.futures.CancelledError) as error:
            raise PointKANError(
                f"The cluster at {address} lost a tile ({type(error).__name__}). Each worker "
                "thread needs 1 GB of memory. Repeat the command to continue."
            ) from None
        except (ModuleNotFoundError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "deserializ" not in str(error):
                raise
            raise PointKANError(
                f"The cluster at {address} cannot load the tasks. Install the same version of "
                "keras-pointkan for its scheduler and its workers."
            ) from None
