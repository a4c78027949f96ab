"""Atomic, checksum-verified downloads of files and dataset archives."""

import dataclasses
import http.client
import logging
import math
import urllib.parse
import zipfile
from pathlib import Path

from ..progress import SILENT, Progress
from ..utils.errors import PointKANError
from ..utils.filesystem import atomic_write, find_writable_cache, get_cache_directory

TIMEOUT_SECONDS = 30  # to connect, and between two chunks of the response
MAX_EXTRACTION_RATIO = 6  # of an archive and its extracted files together, to the archive
# By part of the exception's class name, because the two HTTP clients share no classes.
NETWORK_ERRORS = {
    "Timeout": "the request timed out",
    "ChunkedEncoding": "the response was cut short",
    "RemoteProtocol": "the response was cut short",
}


@dataclasses.dataclass(frozen=True)
class Archive:
    """A downloadable zip file.

    Attributes:
        urls: The mirrors, tried in order.
        sha256: The expected checksum, in hexadecimal.
        size: The size in bytes.
    """

    urls: tuple[str, ...]
    sha256: str
    size: int


class _DownloadError(Exception):
    """The failure of one URL. The message is the cause."""


class _ProgressAdapter:
    """Implements pooch's progress bar interface with a `Progress`, and enforces a size limit."""

    total = 0  # pooch sets it to the Content-Length

    def __init__(self, progress: Progress, max_bytes: float) -> None:
        self.progress = progress
        self.max_bytes = max_bytes
        self.byte_count = 0

    def update(self, byte_count: int) -> None:
        self.byte_count += byte_count
        if max(self.byte_count, self.total) > self.max_bytes:
            raise _DownloadError(f"the file is over the limit of {self.max_bytes / 2**30:g} GiB")
        self.progress.advance(byte_count)

    def reset(self) -> None:
        # pooch then reports the whole file a second time.
        self.progress = SILENT
        self.byte_count = 0

    def close(self) -> None:
        pass


def describe_network_error(error: BaseException) -> str:
    """Return what happened in a failed request, from `error` and the exceptions that caused it."""
    cause: BaseException | None = error
    while cause:
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return f"HTTP {status} {http.client.responses.get(status, '')}".strip()
        for keyword, description in NETWORK_ERRORS.items():
            if keyword in type(cause).__name__:
                return description
        error = cause
        cause = cause.__cause__ or cause.__context__
    return getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__


def _retrieve_url(url: str, sha256: str, path: Path, adapter: _ProgressAdapter) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    downloader = pooch.HTTPDownloader(adapter, 1 << 16, timeout=TIMEOUT_SECONDS)
    try:
        return Path(pooch.retrieve(url, sha256, path.name, path.parent, downloader=downloader))
    except OSError as error:
        raise _DownloadError(describe_network_error(error)) from None
    except ValueError:
        raise _DownloadError("the file has the wrong checksum") from None


def fetch_file(url: str, sha256: str, path: Path, max_bytes: int) -> Path:
    """Download a file, unless `path` already has the expected checksum.

    Args:
        url: An HTTP or HTTPS address.
        sha256: The expected checksum, in hexadecimal.
        path: The destination.
        max_bytes: The size at which the download is aborted.

    Returns:
        The path of the file.

    Raises:
        PointKANError: If the request fails, the file is too large or the checksum differs.
    """
    try:
        return _retrieve_url(url, sha256, path, _ProgressAdapter(SILENT, max_bytes))
    except _DownloadError as error:
        parsed = urllib.parse.urlsplit(url)
        # The message omits any credentials and signed query.
        redacted_url = f"{parsed.scheme}://{parsed.netloc.rpartition('@')[2]}{parsed.path}"
        raise PointKANError(f"Could not download {redacted_url}: {error}.") from None


def fetch_archive(name: str, archive: Archive, progress: Progress) -> Path:
    """Download and extract a dataset, unless it is already in the cache directory.

    Args:
        name: The dataset's name, which becomes the name of its directory.
        archive: The file to download.
        progress: Receives the downloaded byte counts.

    Returns:
        The directory of the extracted files.

    Raises:
        PointKANError: If every mirror fails, or a member's path is outside the directory.
    """
    directory = get_cache_directory() / "datasets" / name
    if directory.exists():
        return directory

    import filelock

    directory = find_writable_cache("datasets", MAX_EXTRACTION_RATIO * archive.size) / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(directory.with_suffix(".lock")):
        if not directory.exists():  # another process may have held the lock and downloaded it
            with atomic_write(directory) as temporary_path:
                zip_path = _download_archive(name, archive, temporary_path.parent, progress)
                _extract_archive(name, zip_path, temporary_path)
    return directory


def _extract_archive(name: str, zip_path: Path, directory: Path) -> None:
    with zipfile.ZipFile(zip_path) as file:
        for member in file.namelist():
            if not (directory / member).resolve().is_relative_to(directory.resolve()):
                raise PointKANError(
                    f"The archive of {name} would write {member!r}, outside its directory, "
                    "so nothing was extracted."
                )
        file.extractall(directory)


def _download_archive(name: str, archive: Archive, directory: Path, progress: Progress) -> Path:
    failures = []
    for url in archive.urls:
        progress.note(f"Downloading {url}")
        progress.start(name, archive.size, "bytes")
        try:
            adapter = _ProgressAdapter(progress, math.inf)
            return _retrieve_url(url, archive.sha256, directory / "archive.zip", adapter)
        except _DownloadError as error:
            failures.append(f"  {url}: {error}")
        finally:
            progress.stop()
    raise PointKANError(
        "\n".join([f"Could not download {name}.", *failures])
        + f"\nTo supply it manually, download {archive.urls[0].rsplit('/', 1)[-1]} "
        f"(SHA-256 {archive.sha256}), unzip it, and pass its directory as `data_dir`."
    )
