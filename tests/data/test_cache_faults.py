"""A full, read-only or corrupt cache does not stop a job."""

import errno
import os
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
from pointkan_cli.compile_cache import enable_compile_cache

from keras_pointkan.data import cache, storage
from keras_pointkan.utils.filesystem import find_writable_cache, get_cache_directory
from tests.support import save_rows


@pytest.fixture(params=["unwritable", "full"])
def broken_cache(request, monkeypatch):
    if request.param == "unwritable":
        get_cache_directory().touch()  # a file, because root ignores permissions
        return

    def fail_to_write(*arguments, **keywords):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=0))
    monkeypatch.setattr(np, "savez", fail_to_write)


def test_sampler_works_without_its_cache(broken_cache, rng):
    path = save_rows(Path("a.npy"), rng.normal(size=(70, 3)))
    assert cache.CachedSampler(64).load_sample(path).sample.xyz.shape == (64, 3)


def test_large_arrays_work_without_the_cache(broken_cache, monkeypatch):
    monkeypatch.setattr(storage, "MAX_IN_MEMORY_BYTES", 16)
    assert storage.allocate_array((50, 3), "float32").shape == (50, 3)
    rows = np.arange(30).reshape(3, 10)
    np.testing.assert_array_equal(storage.concatenate_arrays(rows), rows.ravel())


def test_downloads_go_to_a_temporary_directory(broken_cache):
    assert not find_writable_cache("models", 1).is_relative_to(get_cache_directory())


def test_compile_cache_is_disabled(broken_cache, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    enable_compile_cache()
    assert "TF_XLA_FLAGS" not in os.environ


def test_corrupt_entry_is_sampled_again(rng):
    path = save_rows(Path("a.npy"), rng.normal(size=(70, 3)))
    expected = cache.CachedSampler(64).load_sample(path)
    (entry,) = get_cache_directory().rglob("*.npz")
    content = entry.read_bytes()
    for offset in range(0, len(content), 37):
        entry.write_bytes(content[:offset] + b"\x7f\x01" + content[offset + 2 :])
        actual = cache.CachedSampler(64).load_sample(path)
        np.testing.assert_array_equal(actual.sample.xyz, expected.sample.xyz)
