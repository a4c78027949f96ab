"""ModelNet40 and ModelNet10 (Wu et al., 2015), as HDF5, as resampled text or as meshes."""

from pathlib import Path

from ..progress import Progress
from ..transforms.sampling import sample_points_unfiltered
from ..transforms.up import UpDirection
from ..utils.errors import PointKANError
from . import hdf5
from .assembly import assemble_dataset
from .cache import CachedSampler
from .dataset import ArrayDataset, SamplingSpec
from .download import Archive
from .layout import list_entries

TERMS = "ModelNet (Wu et al., 3D ShapeNets, CVPR 2015): for academic research only."

ARCHIVE = Archive(
    urls=(
        "https://huggingface.co/datasets/Msun/modelnet40/resolve/"
        "d5dc795541800feeb7a4b3bd3142729a0d2adf7a/modelnet40_ply_hdf5_2048.zip",
        "https://github.com/ma-xu/pointMLP-pytorch/releases/download/Modenet40_dataset/"
        "modelnet40_ply_hdf5_2048.zip",
        "https://shapenet.cs.stanford.edu/media/modelnet40_ply_hdf5_2048.zip",
    ),
    sha256="f01b8189281fae5790e39deb9f3eca86e446b771bdc665c6ad05f28d039b20e7",
    size=435_335_111,
)

MESH_ARCHIVE_40 = Archive(
    urls=("https://modelnet.cs.princeton.edu/ModelNet40.zip",),
    sha256="42dc3e656932e387f554e25a4eb2cc0e1a1bd3ab54606e2a9eae444c60e536ac",
    size=2_039_180_837,
)
MESH_ARCHIVE_10 = Archive(
    urls=("https://3dvision.princeton.edu/projects/2014/3DShapeNets/ModelNet10.zip",),
    sha256="9d8679435fc07d1d26f13009878db164a7aa8ea5e7ea3c8880e42794b7307d51",
    size=473_402_300,
)

CLASS_NAMES = (
    *("airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone"),
    *("cup", "curtain", "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard"),
    *("lamp", "laptop", "mantel", "monitor", "night_stand", "person", "piano", "plant", "radio"),
    *("range_hood", "sink", "sofa", "stairs", "stool", "table", "tent", "toilet", "tv_stand"),
    *("vase", "wardrobe", "xbox"),
)
MODELNET10_CLASS_NAMES = (
    *("bathtub", "bed", "chair", "desk", "dresser"),
    *("monitor", "night_stand", "sofa", "table", "toilet"),
)


def read(directory: Path, split: str, spec: SamplingSpec, progress: Progress) -> ArrayDataset:
    """Read ModelNet40 from HDF5 shards, or else as `read_files` does.

    Args:
        directory: Contains a copy of the dataset.
        split: `"train"` or `"test"`.
        spec: The points and channels to read.
        progress: Receives the progress of reading.

    Returns:
        The split, with +y up.

    Raises:
        PointKANError: If the files are missing, invalid or belong to another dataset.
    """
    root = hdf5.find_root(directory, hdf5.SHARD_PATTERN)
    if root is None:
        return read_files(directory, split, spec, progress)
    if hdf5.has_parts(root):
        raise PointKANError(f'{root} contains part labels: use `dataset="shapenet-part"`.')
    listing = root / "shape_names.txt"
    class_names = tuple(hdf5.read_lines(listing)) if listing.exists() else CLASS_NAMES
    return hdf5.read(root, [split], spec, class_names)


def read_files(
    directory: Path, split: str, spec: SamplingSpec, progress: Progress, class_count: int = 40
) -> ArrayDataset:
    """Read the resampled text release, which has +y up, or else as `read_meshes` does.

    `class_count` is 10 or 40. The other arguments, the result and the errors are those of `read`.
    """
    listing = f"modelnet{class_count}_{split}.txt"
    if root := hdf5.find_root(directory, listing):
        files = []
        for name in hdf5.read_lines(root / listing):
            class_name = name.rpartition("_")[0]
            files.append((root / class_name / f"{name}.txt", class_name))
        return _load_files(files, root, split, spec, progress, class_count, "y")
    return read_meshes(directory, split, spec, progress, class_count)


def read_meshes(
    directory: Path, split: str, spec: SamplingSpec, progress: Progress, class_count: int = 40
) -> ArrayDataset:
    """Sample the original OFF meshes, which have +z up.

    `class_count` is 10 or 40. The other arguments, the result and the errors are those of `read`.
    """
    if not any(directory.rglob("*.off")):
        raise PointKANError(
            f"{directory} contains no copy of ModelNet{class_count} that this dataset reads. Set "
            "`data_dir` to the unzipped download, or omit it to download the dataset. "
            f"'modelnet40' accepts {hdf5.SHARD_PATTERN} files, modelnet40_normal_resampled or "
            "meshes."
        )
    entries = list_entries(directory, (".off",))
    files = [(entry.path, entry.class_name or "") for entry in entries if entry.split == split]
    return _load_files(files, directory, split, spec, progress, class_count, "z")


def _load_files(
    files: list[tuple[Path, str]],
    root: Path,
    split: str,
    spec: SamplingSpec,
    progress: Progress,
    class_count: int,
    up: str,
) -> ArrayDataset:
    """Validate the class name that accompanies each path in `files`, and sample the files."""
    class_names = MODELNET10_CLASS_NAMES if class_count == 10 else CLASS_NAMES
    if not files:
        raise PointKANError(f"{root} has no {split} shapes.")
    for path, name in files:
        if name not in class_names:
            raise PointKANError(
                f"{path} has the class {name!r}, which is not in ModelNet{class_count}."
            )
    if class_count == 40 and {name for _, name in files} == set(MODELNET10_CLASS_NAMES):
        raise PointKANError(f'{root} contains ModelNet10: use `dataset="modelnet10"`.')
    columns = "x,y,z,nx,ny,nz" if up == "y" else None
    sampler = CachedSampler(spec.points, columns, sample_points_unfiltered)
    labelled_files = [(path, class_names.index(name)) for path, name in files]
    direction = UpDirection.from_axis(up)
    return assemble_dataset(labelled_files, class_names, sampler, spec, progress, direction)
