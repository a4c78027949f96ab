"""Error messages: the library names parameters, and the command line names its options."""

import ast
import re
from pathlib import Path

import pytest
from pointkan_cli.errors import translate_parameters

from tests.support import FORMAT_1, ROOT, invoke_pointkan

FLAGS = {
    "data_dir": "--data-dir",
    "batch_size": "--batch-size",
    "dataset": "--dataset",
    "resume": "--resume",
    "assignments": "--set",
}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train dftnet --dataset shapes", "Did you mean 'dft-net'"),
        ("train dft-net --dataset shape", "Did you mean 'shapes'"),
        ("train dft-net --dataset shapes --set k", "KEY=VALUE"),
        ("train dft-net --dataset shapes --set k=0", "k='0'"),
        ("train dft-net --dataset shapes --epochs 2 --set epochs=3", "given twice"),
        ("train dft-net --dataset modelnet40 --data-dir .", "no copy of ModelNet40"),
        ("train dft-net --dataset shapes --resume", "Name it with --out, or omit --resume."),
        ("train dft-net --dataset scanobjectnn", "--data-dir"),
        ("evaluate edge_kan --dataset shapes --up z", "--up and --columns are for a directory"),
        ("evaluate nothing --dataset shapes", "Unknown model"),
        ("evaluate nothing --dataset shapes --confusion a.txt", ".png"),
        ("embed a.ply --out a.txt", "--out must end in .npz"),
        ("export nothing out --format zip", "savedmodel"),
    ],
)
def test_invalid_arguments_give_one_error_message(arguments, message):
    result = invoke_pointkan(*arguments.split())
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set `data_dir` to that copy.", "Set --data-dir to that copy."),
        ("Set `batch_size=28`.", "Set --batch-size 28."),
        ("Repeat it with `resume=True`.", "Repeat it with --resume."),
        ('Use `dataset="shapenet-part"`.', "Use --dataset shapenet-part."),
        ("Try `learning_rate=0.0001`.", "Try --set learning_rate=0.0001."),
        ("See `card.class_names` and `unknown`.", "See `card.class_names` and `unknown`."),
    ],
)
def test_translate_parameters_rewrites_references_as_options(message, expected):
    assert translate_parameters(message, FLAGS) == expected


def test_translate_parameters_uses_set_only_if_command_has_it():
    assert translate_parameters("Set `width=8`.", {"up": "--up"}) == "Set `width=8`."


def test_progress_notes_name_options():
    model = FORMAT_1 / "classifier.onnx"
    result = invoke_pointkan("predict", FORMAT_1 / "meshes/box", "--model", model)
    assert "set --up." in result.stderr


def iter_message_strings(path):
    """Yield the string literals of a module, except docstrings and the card's `command`."""
    tree = ast.parse(Path(path).read_text())
    excluded = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            excluded.add(node.value)
        if isinstance(node, ast.FunctionDef) and node.name == "_format_command":
            excluded.update(ast.walk(node))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in excluded:
            yield node.value


def test_library_messages_contain_no_command_line_option():
    matches = [
        (path.name, text)
        for path in (ROOT / "keras_pointkan").rglob("*.py")
        for text in iter_message_strings(path)
        if re.search(r"--[a-z]", text)
    ]
    assert matches == []
