"""Cached downloads of published models, from the Hugging Face Hub or from a URL."""

import contextlib
import hashlib
import re
import urllib.parse
from pathlib import Path, PurePosixPath

from ..data.download import describe_network_error, fetch_file
from ..utils.errors import PointKANError
from ..utils.filesystem import find_writable_cache, get_cache_directory

MAX_MODEL_BYTES = 1 << 31  # the largest architecture takes 84 MB
MIN_FREE_BYTES = 128 << 20
_NAME = r"\w[\w.-]*"
_REVISION = rf"refs/(?:pr|convert)/{_NAME}|\w[\w.%-]*"  # in any other, a slash is written %2F
HUB_ADDRESS = re.compile(
    rf"hf://({_NAME}/{_NAME})(?:@({_REVISION}))?((?:/{_NAME})*)/?", re.I | re.A
)
URL_WITH_CHECKSUM = re.compile(r"(https?://[^#]+)#sha256=([0-9a-f]{64})", re.I)


class _MissingFileError(PointKANError):
    """The file is neither available on the hub nor cached."""


def is_remote(name: object) -> bool:
    """Return whether `name` is a hub address or a URL."""
    return isinstance(name, str) and name.lower().startswith(("hf://", "https://", "http://"))


def fetch_model(address: str, file_name: str) -> Path:
    """Return the cached copy of a published model, downloading it if necessary.

    Args:
        address: A hub address, or a URL with a checksum.
        file_name: The name of the model file, unless a hub address names a `.keras` file.

    Raises:
        PointKANError: If `address` is malformed, or the download fails.
    """
    if not address.lower().startswith("hf://"):
        return _download_url(address, file_name)
    path = _parse_hub_address(address)[2]
    return _download_from_hub(address, path if path.suffix == ".keras" else path / file_name)


def fetch_sibling(address: str, relative_path: str) -> None:
    """Download `relative_path` from the hub directory of the model `address`, if it exists."""
    if address.lower().startswith("hf://"):
        path = _parse_hub_address(address)[2]
        directory = path.parent if path.suffix == ".keras" else path
        with contextlib.suppress(_MissingFileError):
            _download_from_hub(address, directory / relative_path)


def _download_url(address: str, file_name: str) -> Path:
    if not (match := URL_WITH_CHECKSUM.fullmatch(address)):
        raise PointKANError(
            "A model's URL must end in #sha256= and the file's 64 hex digits, so that the download "
            "can be verified: https://HOST/model.keras#sha256=... Its publisher gets them from "
            "`sha256sum model.keras`."
        )
    checksum = match[2].lower()
    cached = get_cache_directory() / "models" / checksum / file_name
    with contextlib.suppress(OSError), cached.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == checksum:
            return cached
    path = find_writable_cache("models", MIN_FREE_BYTES) / checksum / file_name
    return fetch_file(match[1], checksum, path, MAX_MODEL_BYTES)


def _parse_hub_address(address: str) -> tuple[str, str, PurePosixPath]:
    if not (match := HUB_ADDRESS.fullmatch(address)):
        raise PointKANError(f"{address!r} is not of the form hf://OWNER/REPO[@REVISION][/PATH].")
    return match[1], urllib.parse.unquote(match[2] or "main"), PurePosixPath(match[3][1:])


def _download_from_hub(address: str, path: PurePosixPath) -> Path:
    from huggingface_hub import errors, hf_hub_download

    repository, revision, _ = _parse_hub_address(address)
    # The hub's own cache links to blobs without the suffix that Keras requires.
    relative_path = Path("models", "hf", repository, urllib.parse.quote(revision, safe=""))
    directory = find_writable_cache(relative_path, MIN_FREE_BYTES)
    error_type = PointKANError
    try:
        return Path(hf_hub_download(repository, str(path), revision=revision, local_dir=directory))
    except errors.GatedRepoError:
        cause = "the repository is gated: accept its terms on the hub, and set HF_TOKEN"
    except errors.RepositoryNotFoundError:
        cause = "there is no such repository, or it is private and HF_TOKEN does not grant access"
    except errors.RevisionNotFoundError:
        cause = f"it has no revision {revision}"
    except errors.LocalEntryNotFoundError as error:
        if (cached := get_cache_directory() / relative_path / path).is_file():
            return cached  # in a cache that is full or read-only
        error_type = _MissingFileError
        cause = f"it is not cached, and the hub is unavailable: {describe_network_error(error)}"
    except errors.EntryNotFoundError:
        error_type = _MissingFileError
        cause = f"it has no {path}"
    except Exception as error:  # the HTTP client's exceptions have no other common base
        cause = describe_network_error(error)
    raise error_type(f"Could not download {address}: {cause.rstrip('.')}.")
