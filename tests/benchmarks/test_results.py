"""The accuracy benchmark: its experiments, `results.csv`, and the tables generated from it."""

import dataclasses

import pytest

from benchmarks.accuracy import results, runner, tables
from benchmarks.accuracy.copies import (
    COPIES,
    check_copy_directory,
    find_training_copy,
    list_shape_presets,
)
from benchmarks.accuracy.experiments import (
    ACCURACY,
    EXPERIMENTS,
    MAIN_METRICS,
    Experiment,
    get_main_metrics,
    make_scorings,
)
from benchmarks.markdown import GENERATED_SECTION, replace_sections
from keras_pointkan import PointKANError, data, evaluate, zoo
from tests.support import ROOT

PUBLISHED = results.read_results(results.RESULTS_FILE)
TINY = Experiment("tiny", "pointnet-kan", "modelled", {"epochs": 1, "width": 8}, {ACCURACY: 87.5})


@pytest.mark.parametrize("page", tables.PAGES)
def test_generated_sections_match_stored_results(page):
    text = (ROOT / page).read_text("utf-8")
    assert GENERATED_SECTION.search(text)
    assert replace_sections(text, tables.format_sections(PUBLISHED)) == text


@pytest.mark.parametrize("name", list_shape_presets())
def test_stored_results_match_model_card(name):
    card = zoo.card(name)
    rows = PUBLISHED[f"{name}-{find_training_copy(card)}"]
    actual = {row.metric: float(row.measured) for row in rows if row.metric in MAIN_METRICS}
    expected = {metric: 100 * value for metric, value in get_main_metrics(card.scores).items()}
    assert actual == pytest.approx(expected, abs=0.2)


def test_stored_results_match_experiment_definitions():
    for name, experiment in EXPERIMENTS.items():
        expected_differences = {row.differences for row in runner.make_rows(experiment)}
        for row in PUBLISHED[name]:
            assert row.command == experiment.command
            assert expected_differences <= {row.differences}
            assert bool(row.measured) == (row.status == results.STATUS_RUN)


@pytest.mark.exhaustive
def test_run_experiment_trains_once_and_keeps_other_rows(modelnet, tmp_path):
    path = tmp_path / "results.csv"
    other_rows = runner.make_rows(dataclasses.replace(TINY, name="other"))
    results.store_results(path, runner.make_rows(TINY) + other_rows)
    rows = runner.run_experiment(TINY, modelnet, tmp_path)
    model_file = tmp_path / "tiny/model.keras"
    modification_time = model_file.stat().st_mtime_ns
    results.store_results(path, runner.run_experiment(TINY, modelnet, tmp_path))
    assert model_file.stat().st_mtime_ns == modification_time
    assert results.read_results(path) == {"other": other_rows, "tiny": rows}
    accuracy = evaluate(tmp_path / "tiny", "modelnet40", modelnet).metrics[ACCURACY]
    assert rows[0].measured == f"{100 * accuracy:.4f}"
    assert rows[0].paper == "87.5"
    assert "data with fingerprint" in rows[0].differences


@pytest.mark.exhaustive
def test_run_first_step_stops_without_a_score(modelnet):
    experiment = dataclasses.replace(TINY, overrides={"epochs": 10**6, "width": 8})
    (row,) = runner.run_first_step(experiment, modelnet)
    assert row.status == results.STATUS_STARTS
    assert not row.measured


def test_check_copy_directory_rejects_another_copy(modelnet, monkeypatch):
    fingerprint = data.load("modelnet40", "test", modelnet).compute_fingerprint()
    check_copy_directory("aligned", modelnet)
    modelled = dataclasses.replace(COPIES["modelled"], fingerprints=(fingerprint,))
    monkeypatch.setitem(COPIES, "modelled", modelled)
    check_copy_directory("modelled", modelnet)
    with pytest.raises(PointKANError, match="give it as --modelled, not --aligned"):
        check_copy_directory("aligned", modelnet)


def test_make_scorings_selects_copies_with_the_presets_channels(monkeypatch):
    name = "pointnet_kan_n2"
    assert [scoring.copy for scoring in make_scorings(name)] == ["modelled", "aligned"]
    card = zoo.card(name).model_copy(deep=True)
    card.settings["normals"] = True
    card.data["scored_fingerprint"] = COPIES["normals"].fingerprints[0]
    monkeypatch.setattr(zoo, "card", lambda name: card)
    assert [scoring.copy for scoring in make_scorings(name)] == ["normals"]


def test_find_training_copy_rejects_unknown_fingerprint():
    card = zoo.card("pointnet_kan_n2").model_copy(update={"data": {"scored_fingerprint": "abc"}})
    with pytest.raises(PointKANError, match="scored_fingerprint=abc"):
        find_training_copy(card)


def test_format_comparison_shows_published_and_paper_values():
    old_rows = runner.make_rows(TINY, results.STATUS_RUN, {ACCURACY: 0.8})
    (row,) = runner.make_rows(TINY, results.STATUS_RUN, {ACCURACY: 0.75})
    line = results.format_comparison(row, {"tiny": old_rows})
    assert line.startswith("tiny: overall_accuracy 75.00, published 80.00, the paper's 87.50 (")
    assert "published" not in results.format_comparison(row, {})
