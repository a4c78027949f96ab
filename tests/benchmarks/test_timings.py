"""The speed benchmark: `timings.csv`, the tables generated from it, and the command timer."""

import dataclasses
import sys

import pytest

from benchmarks import commands, networks
from benchmarks.markdown import GENERATED_SECTION, replace_sections
from benchmarks.speed_tables import PAGE, format_sections
from benchmarks.timings import TIMINGS_FILE, Timing, read_timings, store_timings
from tests.support import run_process


def test_generated_sections_match_stored_timings():
    text = PAGE.read_text("utf-8")
    sections = format_sections(read_timings(TIMINGS_FILE))
    assert {match[2] for match in GENERATED_SECTION.finditer(text)} == sections.keys()
    assert replace_sections(text, sections) == text


def test_store_timings_replaces_only_rows_of_the_same_machine(tmp_path):
    path = tmp_path / "timings.csv"
    first = Timing(machine="a", case="dgcnn", mode="infer", point_count=100_000, seconds=1.5)
    other_machine = dataclasses.replace(first, machine="b")
    replacement = dataclasses.replace(first, seconds=2.5)
    store_timings(path, [first, other_machine])
    store_timings(path, [replacement])
    assert read_timings(path) == [replacement, other_machine]


def test_measure_network_takes_ratios_within_one_run(monkeypatch):
    def measure_tasks(name, runner, seconds, tasks):
        rates = {"predict": 8.0, "onnx": 4.0}
        default_rate = 2.0 if runner == "compile" else 6.0
        return [
            Timing(case=name, runner=runner, mode=m, clouds_per_second=rates.get(m, default_rate))
            for m, _, _ in tasks
        ]

    def get_ratios(*runners):
        timings = networks.measure_network("dgcnn", runners, 0)
        return {timing.mode: timing.ratio for timing in timings if timing.runner == "tensorflow"}

    monkeypatch.setattr(networks, "_measure_tasks", measure_tasks)
    assert get_ratios("tensorflow", "compile")["train"] == 3
    assert get_ratios("tensorflow")["train"] is None
    assert get_ratios("tensorflow")["onnx"] == 0.5


def test_measure_commands_reports_median_and_ratio_to_baseline(monkeypatch):
    runs = iter([(9, 0.9), (8, 0.9), (7, 0.9), (5, 0.1), (1, 0.3), (2, 0.2), (24, 1.5)])
    monkeypatch.setattr(commands, "time_process", lambda arguments, directory: next(runs))
    timings = commands.measure_commands(["export", "list"], repeat_count=3)
    assert [(t.case, t.seconds, t.ratio, t.peak_gb) for t in timings] == [
        (commands.BASELINE, 8, 1, 0.9),
        ("list", 2, 0.25, 0.3),
        ("export", 24, 3, 1.5),
    ]


def test_select_commands_adds_prerequisites():
    assert list(commands.select_commands(["evaluate"])) == [commands.BASELINE, "train", "evaluate"]


@pytest.mark.parametrize("machine", ["a", "b, 2 cores"])
def test_report_prints_tables_of_another_results_file(tmp_path, machine):
    path = tmp_path / "timings.csv"
    measurements = {"seconds": 2.0, "ratio": 0.25, "peak_gb": 0.125}
    store_timings(path, [Timing(machine=machine, case="list", mode="command", **measurements)])
    page = PAGE.read_bytes()
    result = run_process(sys.executable, "-m", "benchmarks", "--report", "--results", path)
    assert f"| `list` | {machine} | 2.0 | 0.25x | 125 |" in result.stdout
    assert PAGE.read_bytes() == page
