"""The `train` command, and `evaluate` on its result."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from keras_pointkan import train, zoo
from tests.support import (
    POINTKAN,
    assert_same_weights,
    invoke_pointkan,
    run_process,
    start_process,
)

EPOCHS = 12


def make_train_arguments(modelnet, *options):
    dataset = ["--dataset", "modelnet40", "--data-dir", modelnet]
    return ["train", "pointnet-kan", *dataset, "--set", "width=32", "--out", "run", *options]


def signal_after_first_epoch(command, signal_number):
    """Return the exit status of `command`, and its standard error after the signal."""

    def enable_sigint():  # a shell starts background jobs with SIGINT ignored
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with start_process(*command, preexec_fn=enable_sigint) as process:
        assert any(line.startswith("Epoch") for line in process.stderr)
        process.send_signal(signal_number)
        log = process.stderr.read()
        return process.wait(), log


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_train_resumes_after_sigkill_and_sigint_to_identical_weights(modelnet):
    command = [*POINTKAN, *make_train_arguments(modelnet, "--epochs", EPOCHS, "--batch-size", 8)]
    assert signal_after_first_epoch(command, signal.SIGKILL)[0] == -signal.SIGKILL
    status, log = signal_after_first_epoch([*command, "--resume"], signal.SIGINT)
    assert status == 130
    assert "--resume" in log
    assert "Traceback" not in log

    result = run_process(*command, "--resume", "--json")
    # Progress lines are periodic, so only a slow run has any.
    lines = [line for line in result.stderr.splitlines() if not re.match(r"\w+ \d+%", line)]
    backend_line, resume_line, *epoch_lines, _ = lines
    assert backend_line.startswith("Backend: ")
    assert resume_line.startswith("Resuming")
    assert 0 < len(epoch_lines) < EPOCHS
    assert all(line.startswith("Epoch") for line in epoch_lines)
    expected = train("pointnet-kan", "modelnet40", modelnet, width=32, epochs=EPOCHS, batch_size=8)
    assert_same_weights(zoo.load("run"), expected.model)
    assert expected.scores.summarize().items() <= json.loads(result.stdout).items()


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_train_on_other_backend_needs_no_tensorflow_and_is_portable(backend, modelnet):
    code = "import sys; sys.modules['tensorflow'] = None; import pointkan_cli.__main__"
    arguments = make_train_arguments(modelnet, "--epochs", 2, "--backend", backend)
    result = run_process(sys.executable, "-c", code, *arguments)
    assert result.returncode == 0, result.stderr
    assert result.stderr.startswith(f"Backend: {backend}")
    assert zoo.load("run").card.training["backend"] == backend


def test_evaluate_prints_table_or_json_and_writes_plots(modelnet):
    training = invoke_pointkan(*make_train_arguments(modelnet, "--epochs", 1))
    assert "Overall accuracy" in training.stdout
    command = ["evaluate", "run", "--dataset", "modelnet40", "--data-dir", modelnet]
    assert "plate" in invoke_pointkan(*command, "--confusion", "matrix.png").stdout
    assert Path("matrix.png").read_bytes().startswith(b"\x89PNG")
    assert "outliers" in invoke_pointkan(*command, "--robustness", "--plot", "plot.svg").stdout
    assert "outliers" in Path("plot.svg").read_text()
    scores = json.loads(invoke_pointkan(*command, "--json").stdout)
    assert scores["samples"] == 37
    assert scores["overall_accuracy"] == zoo.card("run").scores["overall_accuracy"]
