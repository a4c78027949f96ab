"""Installed packages that register architectures and datasets."""

import functools

from .utils.errors import PointKANError

ENTRY_POINT_GROUP = "keras_pointkan.plugins"


@functools.cache
def load_plugins() -> None:
    """Import the module of each entry point in `ENTRY_POINT_GROUP`, once.

    Callers do this only for a name that is not built in, so plugins never slow other commands.

    Raises:
        PointKANError: If an import fails.
    """
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:
            raise PointKANError(
                f"Cannot import the plugin {entry_point.name!r} ({entry_point.value}): {error}"
            ) from error
