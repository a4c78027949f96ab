"""The tables of the speed page, generated from `timings.csv`."""

from collections.abc import Iterator

from . import ROOT
from .cases import CASES, EXPORT_FORMATS
from .commands import COMMANDS
from .markdown import format_table
from .timings import COMMAND_MODE, Timing

PAGE = ROOT / "docs/speed.md"


def _format_rate(timing: Timing | None, ratio_format: str = "") -> str:
    if timing is None or (rate := timing.clouds_per_second) is None:
        return ""
    text = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
    has_ratio = ratio_format and timing.ratio is not None
    return f"{text} ({ratio_format.format(timing.ratio)})" if has_ratio else text


def _group_by_case(
    timings: list[Timing],
) -> Iterator[tuple[str, str, dict[tuple[str, str], Timing]]]:
    """Yield each case and machine, with its rows at the case's input shape by runner and mode."""
    for machine in dict.fromkeys(timing.machine for timing in timings):
        for name, case in CASES.items():
            key = machine, name, case.batch_size, case.point_count
            rows = (t for t in timings if (t.machine, t.case, t.batch_size, t.point_count) == key)
            yield name, machine, {(row.runner, row.mode): row for row in rows}


def _format_networks(timings: list[Timing]) -> str:
    table = []
    for name, machine, rows in _group_by_case(timings):
        if ("tensorflow", "train") in rows:
            cells = [name, machine, f"{CASES[name].batch_size} x {CASES[name].point_count:,}"]
            for mode in ("train", "infer"):
                cells.append(_format_rate(rows.get(("tensorflow", mode)), "{:.1f}x"))
                cells.append(_format_rate(rows.get(("compile", mode))))
            table.append(cells)
    rates = "training", "`torch.compile`", "inference", "`torch.compile`"
    return format_table(("network", "machine", "batch x points", *rates), "llrrrrr", table)


def _format_exports(timings: list[Timing]) -> str:
    modes = "predict", *EXPORT_FORMATS
    table = (
        [name, machine, *(_format_rate(rows.get(("tensorflow", m)), "{:.0%}") for m in modes)]
        for name, machine, rows in _group_by_case(timings)
        if ("tensorflow", "predict") in rows
    )
    header = "network", "machine", "Keras `predict`", *EXPORT_FORMATS.values()
    return format_table(header, "llrrrr", table)


def _format_commands(timings: list[Timing]) -> str:
    rows = {(t.machine, t.case): t for t in timings if t.mode == COMMAND_MODE}
    table = []
    for machine in dict.fromkeys(machine for machine, _ in rows):
        for name, command in COMMANDS.items():
            if row := rows.get((machine, name)):
                megabytes = 1000 * (row.peak_gb or 0)
                cells = f"{row.seconds:.1f}", f"{row.ratio:.2f}x", f"{megabytes:,.0f}"
                table.append([command.title, machine, *cells])
    header = "command", "machine", "seconds", "multiple of `import keras`", "peak MB"
    return format_table(header, "llrrr", table)


def format_sections(timings: list[Timing]) -> dict[str, str]:
    """Return the table of each generated section of the speed page, by its name."""
    return {
        "networks": _format_networks(timings),
        "exports": _format_exports(timings),
        "commands": _format_commands(timings),
    }
