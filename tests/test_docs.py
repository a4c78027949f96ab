"""The manual's Python runs as written, its links resolve, and its reference pages are current."""

import json
import re
import runpy
import shutil
import tomllib

import pytest

from keras_pointkan import export, zoo
from tests.support import ROOT, run_pointkan

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/deployment.md"])
def test_examples_run(page, capsys):
    shutil.copytree(ROOT / "examples", "examples")
    if page == "docs/deployment.md":
        export("pointnet_kan_n4", "served")
        export("pointnet_kan_n4", "model.onnx")
        export("pointnet_kan_parts", "parts.tflite")
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)), {})
    assert capsys.readouterr().out.strip()


def test_extension_page_runs_and_its_plugin_reaches_command_line(tmp_path):
    text = (ROOT / "docs/extending.md").read_text()
    *examples, plugin = re.findall(r"```python\n(.*?)```", text, re.S)
    namespace = {}
    exec("\n".join(examples), namespace)
    assert namespace["run"].scores.metrics["overall_accuracy"] > 0.3

    # What an installer writes for the page's `pyproject.toml`.
    project = tomllib.loads(re.findall(r"```toml\n(.*?)```", text, re.S)[0])["project"]
    ((group, entries),) = project["entry-points"].items()
    (metadata := tmp_path / "site/tiny_net-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: tiny-net\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {module}" for name, module in entries.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    (tmp_path / "site/tiny_net.py").write_text(plugin)
    command = re.findall(r"```sh\npointkan (.*)", text)[0].split()
    result = run_pointkan(*command, "--json", PYTHONPATH=str(tmp_path / "site"))
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["overall_accuracy"] > 0.9
    model = zoo.load("tiny")  # in a process without the plugin
    assert (model.card.settings["width"], model.card.class_names) == (16, ["rod", "plate"])
    assert model.get_layer("head").units == 2


def test_reference_pages_are_current():
    pages = runpy.run_path(str(ROOT / "docs/generate_reference.py"))["render_pages"]()
    for name, expected in pages.items():
        assert (ROOT / "docs" / name).read_text() == expected, "Run docs/generate_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{path}#{anchor}"
