"""ScanObjectNN (Uy et al., 2019): real scans, which need a manual download."""

from pathlib import Path

from ..progress import Progress
from ..utils.errors import PointKANError
from . import hdf5
from .dataset import ArrayDataset, SamplingSpec

TERMS = "ScanObjectNN (Uy et al., ICCV 2019): under the terms of use that its download asks for."
DOWNLOAD_INSTRUCTIONS = (
    "Accept its terms at https://forms.gle/ZZRnnmaUdwfRucoy7, download "
    "https://hkust-vgd.ust.hk/scanobjectnn/h5_files.zip, unzip it, and pass that as `data_dir`."
)

# In label order, which is not alphabetical.
CLASS_NAMES = (
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door"),
    *("shelf", "table", "bed", "pillow", "sink", "sofa", "toilet"),
)

# Each variant's subdirectory, and the suffix of its file stems.
VARIANTS = {
    "PB_T50_RS": ("main_split", "_augmentedrot_scale75"),
    "OBJ_BG": ("main_split", ""),
    "OBJ_ONLY": ("main_split_nobg", ""),
    "PB_T25": ("main_split", "_augmented25_norot"),
    "PB_T25_R": ("main_split", "_augmented25rot"),
    "PB_T50_R": ("main_split", "_augmentedrot"),
}
DEFAULT_VARIANT = "PB_T50_RS"
DATASET_NAMES = {
    variant: f"scanobjectnn-{variant.lower().replace('_', '-')}" for variant in VARIANTS
} | {DEFAULT_VARIANT: "scanobjectnn"}


def read(
    directory: Path, split: str, spec: SamplingSpec, progress: Progress, variant: str
) -> ArrayDataset:
    """Read one variant, from `directory` itself if it has the file, or else from the main split.

    Args:
        directory: The unzipped download, or one of its split directories.
        split: `"train"` or `"test"`.
        spec: The points and channels to read.
        progress: Unused, because a split is a single file.
        variant: A key of `VARIANTS`.

    Returns:
        The split.

    Raises:
        PointKANError: If the file is missing, invalid or belongs to another variant.
    """
    subdirectory, suffix = VARIANTS[variant]
    name = f"{'training' if split == 'train' else split}_objectdataset{suffix}.h5"
    relative_path = f"{subdirectory}/{name}"
    root = directory if (directory / name).is_file() else hdf5.find_root(directory, relative_path)
    if root is None:
        raise PointKANError(
            f"{directory} contains no {relative_path}, which is ScanObjectNN's {variant}. Set "
            "`data_dir` to the unzipped h5_files directory. The variants are: "
            f"{', '.join(DATASET_NAMES.values())}."
        )
    root_name = root.resolve().name
    if "split" in root_name and root_name.endswith("_nobg") != subdirectory.endswith("_nobg"):
        raise PointKANError(
            f"{variant} is in a directory such as {subdirectory}, not in {root_name}."
        )
    points, labels = hdf5.read_shard(root / name, spec, len(CLASS_NAMES), [])
    return ArrayDataset(points=points, labels=labels, class_names=CLASS_NAMES)
