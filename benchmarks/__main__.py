"""Run the speed benchmark, store its rows in a CSV file, and update docs/speed.md."""

import argparse
import csv
import dataclasses
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pointkan_cli.gpu import list_nvidia_gpus

from keras_pointkan.utils.concurrency import get_cpu_count

from . import networks
from .cases import CASES, RUNNERS
from .commands import COMMANDS, measure_commands
from .gpu import measure_gpu
from .markdown import replace_sections
from .speed_tables import PAGE, format_sections
from .timings import COLUMNS, TIMINGS_FILE, Timing, format_cells, read_timings, store_timings

SECTIONS = ("networks", "sizes", "commands", "gpu")


def parse_arguments() -> argparse.Namespace:
    """Return the command-line options."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for flag, choices, description in (
        ("--sections", SECTIONS, "the kinds of row"),
        ("--cases", CASES, "for networks, sizes and gpu; quote a name that has a space"),
        ("--runners", RUNNERS, "for networks; EdgeKAN has no reference, only DGCNN `geometric`"),
        ("--commands", COMMANDS, "for commands; the baseline and any prerequisites also run"),
    ):
        parser.add_argument(
            flag, nargs="+", choices=choices, default=list(choices), help=description
        )
    parser.add_argument("--seconds", type=float, default=1.5, help="duration of each step's timing")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each short command")
    parser.add_argument("--backend", default="tensorflow", help="for gpu: the Keras backend")
    parser.add_argument("--jobs", type=int, default=1, help="for gpu: cases that compile at once")
    parser.add_argument("--machine", help="the machine column; by default, the CPU or GPU model")
    parser.add_argument(
        "--results",
        type=Path,
        default=TIMINGS_FILE,
        metavar="CSV",
        help="another file for the rows; the tables are then printed, and the page is unchanged",
    )
    parser.add_argument("--report", action="store_true", help="only regenerate the tables")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error(f"--repeats must be at least 1. Received: {options.repeats}.")
    if options.sections == ["gpu"] and not (options.report or list_nvidia_gpus()):
        parser.error("the section gpu needs an NVIDIA GPU, and nvidia-smi reports none.")
    return options


def describe_machine() -> str:
    """Return the model of the first NVIDIA GPU, or else that of the CPU with the core count."""
    if gpus := list_nvidia_gpus():
        return gpus[0]
    cpu_info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpu_info.read_text()) if cpu_info.exists() else None
    return f"{match[1] if match else platform.machine()} x{get_cpu_count()}"


def measure_sections(options: argparse.Namespace) -> Iterator[Timing]:
    """Yield the measurements that `options` selects."""
    for name in options.cases:
        if "networks" in options.sections:
            yield from networks.measure_network(name, options.runners, options.seconds)
        if "sizes" in options.sections:
            yield from networks.measure_sizes(name, options.seconds / 3)
    if "commands" in options.sections:
        yield from measure_commands(options.commands, options.repeats)
    if "gpu" in options.sections and list_nvidia_gpus():
        yield from measure_gpu(options.cases, options.backend, 4 * options.seconds, options.jobs)


def main() -> None:
    """Print and store each row as it is measured, then generate the tables."""
    options = parse_arguments()
    if not options.report:
        machine = options.machine or describe_machine()
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(COLUMNS)
        for measurement in measure_sections(options):
            timing = dataclasses.replace(measurement, machine=machine)
            store_timings(options.results, [timing])
            writer.writerow(format_cells(timing))
            sys.stdout.flush()
    sections = format_sections(read_timings(options.results))
    if options.results.resolve() == TIMINGS_FILE.resolve():
        PAGE.write_text(replace_sections(PAGE.read_text("utf-8"), sections), "utf-8")
    else:
        print("", *sections.values(), sep="\n")


if __name__ == "__main__":
    main()
