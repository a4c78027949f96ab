import json

import pydantic
import pytest

from keras_pointkan import zoo
from keras_pointkan.training.resolution import make_config, scale_batch_size
from keras_pointkan.training.run_directory import read_config
from tests.support import FORMAT_1, RecordingProgress


def dump_released_keys(config, released):
    """Return the content of `settings.json`, without the keys that `released` lacks."""
    fields = config.model_dump(mode="json")
    for section in ("recipe", "settings", "folder"):
        if fields[section]:
            fields[section] = {key: fields[section][key] for key in released[section]}
    return {key: fields[key] for key in released}


def read_settings(run):
    return json.loads((FORMAT_1 / run / "settings.json").read_text())


@pytest.mark.parametrize(
    "run", ["finished", "finished/categories", "interrupted_adam", "interrupted_muon"]
)
def test_config_round_trips_released_settings(run):
    expected = read_settings(run)
    assert dump_released_keys(read_config(FORMAT_1 / run), expected) == expected


@pytest.mark.parametrize(
    ("run", "dataset"),
    [
        ("finished", FORMAT_1 / "parts"),
        ("interrupted_adam", FORMAT_1 / "meshes"),
        ("interrupted_muon", "shapes"),
    ],
    ids=["parts", "meshes", "shapes"],
)
def test_make_config_writes_released_keys_and_values(run, dataset):
    expected = read_settings(run)
    config = make_config(expected["architecture"], dataset, expected["changes"])
    # Loading the data sets `up` and `fingerprint`.
    expected |= {"dataset": str(dataset), "up": None, "fingerprint": None}
    assert dump_released_keys(config, expected) == expected


def test_config_is_frozen():
    config = make_config("pointnet-kan", "shapes", {})
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        config.seed = 1
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        config.recipe.epochs = 1


def test_make_config_notes_that_architecture_shadows_preset():
    path = str(zoo.locate("pointnet"))
    progress = RecordingProgress()
    assert make_config(path, "shapes", {}, progress=progress).base
    assert not progress.text
    assert make_config("pointnet", "shapes", {}, progress=progress).base is None
    assert path in progress.text


@pytest.mark.parametrize(
    ("source", "overrides", "shape_count", "expected"),
    [
        ("edge_kan", {}, 2560, (64, 2e-3)),
        ("edge_kan", {}, 2559, (16, 1e-3)),
        ("edge_kan", {"batch_size": 16}, 2560, (16, 1e-3)),
        ("edge_kan", {"learning_rate": 5e-4}, 2560, (16, 5e-4)),
        ("pointnet", {"task": "classification"}, 2560, (16, 1e-3)),
    ],
)
def test_fine_tuning_on_many_shapes_scales_the_default_batch_size(
    source, overrides, shape_count, expected, tmp_path
):
    recipe = scale_batch_size(make_config(source, tmp_path, overrides), shape_count).recipe
    assert (recipe.batch_size, recipe.learning_rate) == expected
