"""Training runs that can be interrupted at any time and resumed."""

import keras  # noqa: F401  # first: its import hook imports `models`

from .distribution import Hosts
from .workflow import Run, train

__all__ = ["Hosts", "Run", "train"]
