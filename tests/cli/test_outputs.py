"""What the commands do to existing files, to unusual names, and on SIGTERM."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import (
    CHAIR,
    POINTKAN,
    TIMEOUT_SECONDS,
    invoke_pointkan,
    make_environment,
    run_process,
    save_rows,
)

TERMINATED_EXPORT = """
import os, signal, keras_pointkan
from pathlib import Path
from keras_pointkan.utils.filesystem import atomic_write
from pointkan_cli import main, session

def export(model, out, *arguments, **options):
    with atomic_write(Path(out)) as path:
        path.write_text("partial")
        os.kill(os.getpid(), signal.SIGTERM)

keras_pointkan.export = export
session.Session.start_keras = lambda *arguments, **options: None
main.main()
"""


@pytest.mark.parametrize(
    ("command", "option", "suffix"), [("segment", "--out", "ply"), ("predict", "--plot", "png")]
)
def test_only_a_typed_path_is_replaced_without_overwrite(command, option, suffix):
    source = save_rows(Path("in/chair.npy"), CHAIR)
    existing = Path(f"chair.{suffix}")
    for destination, extra, is_replaced in (
        (".", [], False),
        (f"{{name}}.{suffix}", [], False),
        (".", ["--overwrite"], True),
        (existing, [], True),
    ):
        existing.write_bytes(b"mine")
        result = invoke_pointkan(command, source, option, destination, *extra)
        assert (existing.read_bytes() != b"mine", result.exit_code == 0) == (is_replaced,) * 2
        assert is_replaced or "--overwrite" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
@pytest.mark.parametrize("options", [["--plot", "plots"], ["--csv"]])
def test_any_file_name_works_in_plots_and_under_cp1252(options):
    for name in ("椅子", "стул", os.fsdecode(b"chaise-\xe9")):
        save_rows(Path(f"in/{name}.npy"), CHAIR)
    result = subprocess.run(
        [*POINTKAN, "predict", "in", *options],
        env=make_environment(PYTHONIOENCODING="cp1252"),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.count(b"chair") == 3 and rb"\u6905\u5b50" in result.stdout
    assert len(list(Path().glob("plots/*.png"))) == (3 if "--plot" in options else 0)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_sigterm_leaves_no_partial_export():
    result = run_process(sys.executable, "-c", TERMINATED_EXPORT, "export", "any", "out/m.onnx")
    assert result.returncode == 128 + signal.SIGTERM, result.stderr
    assert not list(Path("out").iterdir())
