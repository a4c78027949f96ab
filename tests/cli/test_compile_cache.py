import atexit
import os
from pathlib import Path

from pointkan_cli import compile_cache

from keras_pointkan.utils.filesystem import get_cache_directory


def test_compile_cache_uses_cache_directory_and_evicts_oldest_files(monkeypatch):
    monkeypatch.setenv("TF_XLA_FLAGS", "--custom")
    monkeypatch.setattr(compile_cache, "MAX_CACHE_BYTES", 25)
    directory = get_cache_directory() / "compiled/other"
    directory.mkdir(parents=True)
    for age in range(4):
        (directory / str(age)).write_bytes(bytes(10))
        os.utime(directory / str(age), (1000 - age, 1000 - age))
    compile_cache.enable_compile_cache()
    assert sorted(path.name for path in directory.iterdir()) == ["0", "1"]
    assert os.environ["TF_XLA_FLAGS"].startswith("--custom --tf_xla_persistent_cache_directory=")
    assert os.environ["JAX_COMPILATION_CACHE_DIR"].startswith(str(directory.parent))


def test_compile_cache_stays_disabled_if_directory_is_unwritable(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("POINTKAN_HOME", str(tmp_path / "file"))
    expected = dict(os.environ)
    compile_cache.enable_compile_cache()
    assert dict(os.environ) == expected


def test_compile_cache_removes_possibly_truncated_entries(monkeypatch):
    exit_handlers = []
    monkeypatch.setattr(atexit, "register", lambda *call: exit_handlers.append(call))
    compile_cache.enable_compile_cache()
    directory = Path(os.environ["JAX_COMPILATION_CACHE_DIR"])
    for name in ("complete.pb", "truncated.pb"):
        (directory / name).write_bytes(bytes(10))
    ((handler, argument),) = exit_handlers
    handler(argument)
    for name in ("truncated.pb", "crashed.pb", "in_progress.pb"):
        (directory / name).write_bytes(bytes(4))
    for name in ("complete.pb", "crashed.pb"):
        os.utime(directory / name, (1000, 1000))
    compile_cache.enable_compile_cache()
    assert sorted(path.stem for path in directory.glob("*.pb")) == ["complete", "in_progress"]
