"""The speed benchmark, `python -m benchmarks`, and the accuracy benchmarks."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
