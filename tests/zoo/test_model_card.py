import json

import pytest

from keras_pointkan import PointKANError, zoo
from keras_pointkan.zoo.model_card import parse_card
from tests.support import FORMAT_1


def read_released_fields(name):
    """Return a preset's card as the release before `auxiliary_classifier` stored it."""
    return zoo.card(name).model_dump(mode="json", exclude={"auxiliary_classifier"})


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("edge_kan", {}, None),  # it estimates the up axis itself
        ("edge_kan_categories", {}, None),
        ("pointnet", {}, "edge_kan"),
        ("edge_kan_parts", {}, "edge_kan_categories"),
        ("pointnet", {"class_names": ["CHAIR", "sofa"]}, "edge_kan"),
        ("pointnet", {"class_names": ["chair", "bolt"]}, None),
        ("pointnet", {"class_names": None}, None),
        ("pointnet", {"up": "z"}, None),  # trained on a directory
        ("edge_kan_parts", {"up": "z"}, "categories"),
        ("edge_kan_parts", {"up": "z", "part_counts": None}, None),
    ],
)
def test_parse_card_infers_absent_auxiliary_classifier(name, changes, expected):
    assert parse_card(read_released_fields(name) | changes, name).auxiliary_classifier == expected


@pytest.mark.parametrize("stored", [None, "edge_kan_categories"])
def test_parse_card_keeps_stored_auxiliary_classifier(stored):
    fields = read_released_fields("pointnet") | {"auxiliary_classifier": stored}
    assert parse_card(json.dumps(fields), "pointnet").auxiliary_classifier == stored


@pytest.mark.parametrize(
    ("run", "expected"), [("finished", "categories"), ("finished/categories", None)]
)
def test_released_card_keeps_its_fields_and_gains_auxiliary_classifier(run, expected):
    stored = json.loads((FORMAT_1 / run / "card.json").read_text())
    card = zoo.card(FORMAT_1 / run)
    assert card.model_dump(mode="json", include=set(stored)) == stored
    assert card.auxiliary_classifier == expected


@pytest.mark.parametrize("section", ["data", "training", "scores", "paper"])
def test_card_section_is_dictionary_and_keeps_unknown_keys(section):
    fields = read_released_fields("pointnet")
    fields[section]["added_later"] = 1
    card = parse_card(fields, "pointnet")
    assert type(getattr(card, section)) is dict
    assert getattr(card, section) == fields[section]
    getattr(card, section)["added_by_user"] = 2
    assert json.loads(card.model_dump_json())[section] == fields[section] | {"added_by_user": 2}


def test_card_recipe_and_settings_are_dictionaries_with_stored_keys():
    card = zoo.card("edge_kan")
    assert type(card.recipe) is type(card.settings) is dict
    assert card.recipe["unsure"] == card.get_recipe().outlier_exposure_rate > 0


@pytest.mark.parametrize("changes", [{"task": "detection"}, {"scores": {"samples": "many"}}])
def test_parse_card_rejects_invalid_field(changes):
    with pytest.raises(PointKANError, match=r"m\.keras .* no valid card"):
        parse_card(read_released_fields("pointnet") | changes, "m.keras")
