import dataclasses
import os
from unittest import mock

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Unoptimised machine code compiles faster, which dominates for small test graphs.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
# On a GPU: full-precision products, as in the references, and memory left for subprocesses.
os.environ.update(
    NVIDIA_TF32_OVERRIDE="0",
    JAX_DEFAULT_MATMUL_PRECISION="highest",
    XLA_PYTHON_CLIENT_PREALLOCATE="false",
    TF_FORCE_GPU_ALLOW_GROWTH="true",
)
os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_ETAG_TIMEOUT"] = "10"  # an inherited value may overflow the socket timeout

import numpy as np
import pytest

from tests.support import write_modelnet


@pytest.fixture(autouse=True, scope="session")
def isolated_shared_cache(tmp_path_factory):
    """Keep module-scoped fixtures out of the user's cache directory."""
    with mock.patch.dict(os.environ, POINTKAN_HOME=str(tmp_path_factory.mktemp("home"))):
        yield


@pytest.fixture(autouse=True)
def restored_environment():
    """Undo the changes to environment variables that an in-process command makes."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def isolated_environment(restored_environment, tmp_path, monkeypatch):
    """Give each test its own cache and working directory, and remove the download URLs."""
    from keras_pointkan import data

    monkeypatch.setenv("POINTKAN_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for name in ("TF_XLA_FLAGS", "JAX_COMPILATION_CACHE_DIR"):  # a user's compilation cache
        monkeypatch.delenv(name, raising=False)
    for name, spec in data.DATASETS.items():
        if spec.archive:
            offline = dataclasses.replace(spec, archive=dataclasses.replace(spec.archive, urls=()))
            monkeypatch.setitem(data.DATASETS, name, offline)


@pytest.fixture
def rng():
    """A generator with a fixed seed, private to one test."""
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def modelnet(tmp_path_factory):
    """A small, read-only dataset in the layout of ModelNet40's HDF5 release."""
    return write_modelnet(tmp_path_factory.mktemp("data") / "modelnet40_ply_hdf5_2048")
