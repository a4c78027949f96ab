"""Data parallelism over devices and hosts. Keras and JAX do all the communication."""

import contextlib
import dataclasses
import zlib
from collections.abc import Iterator

import keras
import numpy as np

from ..models import PointCloudModel
from ..progress import Progress
from ..utils.errors import PointKANError, make_unknown_error

DEVICE_CHOICES = ("one", "all")
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
MAX_CHECKSUMS = 8
CONNECTION_ERROR_KEYWORDS = ("gloo", "nccl", "coordination", "connection")


@dataclasses.dataclass(frozen=True)
class Hosts:
    """This process's membership of a run on several hosts.

    Attributes:
        coordinator: The `HOST:PORT` on which host 0 listens.
        count: The number of hosts.
        index: This host's index, from 0.

    Raises:
        PointKANError: If `coordinator` is malformed, or `index` is out of range.
    """

    coordinator: str
    count: int
    index: int

    def __post_init__(self) -> None:
        name, _, port = self.coordinator.rpartition(":")
        if not (name and port.isdecimal() and 0 < int(port) < 2**16):
            raise PointKANError(f"`coordinator` must be HOST:PORT. Received: {self.coordinator!r}.")
        if not 0 <= self.index < self.count:
            raise PointKANError(
                f"With {self.count} hosts, the host index must be from 0 to {self.count - 1}. "
                f"Received: {self.index}."
            )


@dataclasses.dataclass(frozen=True)
class DistributionContext:
    """The devices and hosts of a run. The default is one device.

    Attributes:
        distribution: Keras' distribution, or `None` for one device.
        host_count: The number of hosts.
        host_index: This host's index.
    """

    distribution: keras.distribution.DataParallel | None = None
    host_count: int = 1
    host_index: int = 0

    @property
    def device_count(self) -> int:
        """The number of devices on all hosts."""
        return self.distribution.device_mesh.devices.size if self.distribution else 1

    @property
    def is_primary(self) -> bool:
        """Whether this is the host that writes the run directory."""
        return self.host_index == 0

    def check_batch_size(self, batch_size: int) -> None:
        """Raise `PointKANError` unless the number of devices divides `batch_size`."""
        if remainder := batch_size % self.device_count:
            raise PointKANError(
                f"A batch of {batch_size} clouds cannot be split evenly over {self.device_count} "
                f"devices. Set `batch_size={max(batch_size - remainder, self.device_count)}`."
            )

    def get_local_rows(self, batch_size: int) -> np.ndarray:
        """Return the indices of the rows of a batch that this host feeds to its devices."""
        return np.arange(batch_size).reshape(self.host_count, -1)[self.host_index]

    def replicate_model(self, model: PointCloudModel) -> PointCloudModel:
        """Return the model to train. `model` stays on one device, to be scored and saved."""
        if not self.distribution:
            return model
        weights = model.get_weights()
        keras.utils.set_random_seed(0)  # JAX refuses initial values that differ between hosts
        with self.scope():
            replica = PointCloudModel.from_config(model.get_config())
            replica.set_weights(weights)
        return replica

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Enter the distribution's scope, and report a lost connection as `PointKANError`."""
        inner = self.distribution.scope() if self.distribution else contextlib.nullcontext()
        with self._translate_connection_errors(), inner:
            yield

    def synchronize(self, values: dict[str, bytes] | None) -> None:
        """All-gather a checksum of each entry of `values`. `None` signals a local failure.

        Raises:
            PointKANError: If another host has failed, or has a different value.
        """
        if self.host_count == 1:
            return
        import jax
        from jax.experimental.multihost_utils import process_allgather

        entries = {"number of devices": b"%d" % jax.local_device_count(), **(values or {})}
        local = np.zeros(MAX_CHECKSUMS, np.uint32)
        if values is not None:
            local[: len(entries)] = list(map(zlib.crc32, entries.values()))
        with self._translate_connection_errors():
            gathered = process_allgather(local)
        if values is None:
            return
        if (has_failed := ~gathered.any(axis=1)).any():
            raise PointKANError(f"Host {has_failed.argmax()} has stopped; its output says why.")
        if (differs := (gathered != local).any(axis=0)).any():
            raise PointKANError(
                f"The hosts differ in their {list(entries)[differs.argmax()]}. Give each the same "
                "command and data, and to resume, a shared run directory."
            )

    @contextlib.contextmanager
    def _translate_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            message = str(error).lower()
            if self.host_count == 1 or not any(k in message for k in CONNECTION_ERROR_KEYWORDS):
                raise
            raise PointKANError(
                "The connection to another host was lost. Repeat the command with `resume=True` "
                f"on every host. JAX reports: {str(error).splitlines()[0]}"
            ) from error


def initialize_distribution(
    devices: str, hosts: Hosts | None, progress: Progress
) -> DistributionContext:
    """Set up the devices of a run. With `hosts`, call it before JAX computes anything.

    Args:
        devices: `"one"` or `"all"`.
        hosts: The other processes to wait for, if any.
        progress: Receives notes.

    Raises:
        PointKANError: If `devices` is invalid, or several are requested under another backend.
    """
    if devices not in DEVICE_CHOICES:
        raise make_unknown_error("choice of devices", devices, DEVICE_CHOICES)
    if devices == "one" and not hosts:
        return DistributionContext()
    if keras.backend.backend() != "jax":
        raise PointKANError(
            f"Training on several devices needs the jax backend, not {keras.backend.backend()}. "
            "The result loads and exports under every backend."
        )
    import jax

    if hosts and not jax.distributed.is_initialized():
        progress.note(f"Waiting for {hosts.count} hosts to connect to {hosts.coordinator}")
        is_local = hosts.coordinator.rpartition(":")[0] in LOOPBACK_HOSTS
        jax.distributed.initialize(
            hosts.coordinator,
            hosts.count,
            hosts.index,
            cluster_detection_method="deactivate",
            # JAX would listen on every interface, even for a run within one machine.
            coordinator_bind_address=hosts.coordinator if is_local else None,
        )
    context = DistributionContext(
        keras.distribution.DataParallel(auto_shard_dataset=False),
        jax.process_count(),
        jax.process_index(),
    )
    progress.note(
        f"Devices: {context.device_count} of type {jax.default_backend().upper()}. "
        f"Hosts: {context.host_count}."
    )
    return context
