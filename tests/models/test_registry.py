import pytest

from keras_pointkan import PointKANError, models
from keras_pointkan.data.shapenet import PART_COUNTS


def test_pointnet_kan_classifier_has_published_parameter_count():
    assert models.build("pointnet-kan", 40, normals=True).card.parameters == 712_704


@pytest.mark.parametrize(
    ("widths", "expected"), [("640,5120,640", 21_034_880), ("128,1024,128", 864_640)]
)
def test_pointnet_kan_segmenter_has_published_parameter_count(widths, expected):
    model = models.build("pointnet-kan", 50, "segmentation", part_counts=PART_COUNTS, widths=widths)
    assert model.card.parameters == expected


@pytest.mark.parametrize(
    ("architecture", "settings", "message"),
    [
        ("pointnet_kan", {}, "Did you mean 'pointnet-kan'"),
        ("pointnet-kan", {"k": 3}, "Unknown setting 'k'.*degree"),
        ("pointnet-kan", {"alpha": -2}, "alpha=-2"),
        ("pointnet-kan", {"task": "segmentation", "part_counts": (2, 3)}, "add up"),
        ("dft-net", {"k": "many"}, "k='many'"),
        ("dft-net", {"task": "detection"}, "Unknown task"),
    ],
)
def test_build_reports_invalid_setting(architecture, settings, message):
    with pytest.raises(PointKANError, match=message):
        models.build(architecture, 4, **settings)
