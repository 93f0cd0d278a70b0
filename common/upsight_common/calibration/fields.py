"""The named values of a calibration file, whichever syntax it is written in."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal
from xml.etree import ElementTree

import numpy as np
import yaml

from upsight_common.errors import InputError
from upsight_common.geometry.camera import Camera, Size
from upsight_common.geometry.lens import Lens
from upsight_common.images import Image

LENS_MODELS: dict[str, Literal["radtan", "fisheye"]] = {
    "radtan": "radtan",
    "plumb_bob": "radtan",
    "rational_polynomial": "radtan",
    "fisheye": "fisheye",
    "equidistant": "fisheye",
    "equi": "fisheye",
}
MOST_NUMBERS = 64
"""Under one key. YAML's aliases would let a small file hold billions."""


class Fields(dict[str, Any]):
    """Values stay text until a layout asks for them, so that 1, 1.0 and 1e0 all read alike."""

    def __init__(self, items: Iterable[tuple[str, Any]] = ()) -> None:
        for key, value in items:
            if key in self:
                raise InputError(f"{key} is given twice")
            self[key] = value

    def __missing__(self, key: str) -> Any:
        raise InputError(f"{key} is missing")

    def first(self, *keys: str) -> str | None:
        """The first of `keys` that is present."""
        return next((key for key in keys if key in self), None)

    def text(self, key: str, default: str) -> str:
        value = self.get(key, default)
        if not isinstance(value, str):
            raise InputError(f"{key} must be a word")
        return value

    def numbers(self, key: str, *shape: int) -> Image:
        value = self[key]
        if isinstance(value, Fields):
            value = value.get("data")
        words = list(islice((word for row in _as_list(value) for word in _as_list(row)), MOST_NUMBERS + 1))
        if len(words) > MOST_NUMBERS:
            raise InputError(f"{key} holds over {MOST_NUMBERS} numbers")
        if not all(isinstance(word, str) for word in words):
            raise InputError(f"{key} must hold numbers")
        numbers = parse_numbers(" ".join(words), key)
        if shape and numbers.size != np.prod(shape):
            wanted = "one number" if shape == (1,) else f"{np.prod(shape)} numbers"
            raise InputError(f"{key} must hold {wanted}, not {numbers.size}")
        return numbers.reshape(shape or -1)

    def rotation(self, key: str) -> Image:
        return _rotation(self.numbers(key, 3, 3), key)

    def pose(self, key: str) -> Image:
        """A rigid transform, as a 4x4 matrix."""
        pose = self.numbers(key, 4, 4)
        if not np.allclose(pose[3], (0, 0, 0, 1), atol=1e-6):
            raise InputError(f"the last row of {key} must be 0, 0, 0, 1")
        _rotation(pose[:3, :3], key)
        return pose

    def projecting_camera(self, key: str, name: str, rotation: Image, size: Size | None) -> Camera:
        """The rectified camera of a 3x4 matrix K [I | t], which applies to the world turned by `rotation`."""
        projection = self.numbers(key, 3, 4)
        try:
            matrix = Camera(name, projection[:, :3]).matrix
        except InputError:
            raise InputError(
                f"{key}, the projection of the rectified camera {name}, must be [fx s cx tx; 0 fy cy ty; "
                "0 0 1 tz] with fx, fy > 0: the rectification failed, or was never made"
            ) from None
        translation = np.linalg.solve(matrix, projection[:, 3])
        return Camera(name, matrix, rotation=rotation, translation=translation, size=size)

    def size(self, *keys: str) -> Size | None:
        """An image size, from one key with two numbers or from two keys."""
        if not self.first(*keys):
            return None
        width, height = np.concatenate([self.numbers(key, 2 // len(keys)) for key in keys])
        if width % 1 or height % 1:
            raise InputError(f"{' and '.join(keys)} must be whole numbers")
        return int(width), int(height)


def parse_numbers(text: str, role: str) -> Image:
    numbers = []
    for word in re.sub(r"[][;]", " ", text).split():
        try:
            numbers.append(float(word.rstrip(",")))
        except ValueError:
            raise InputError(f"{role} holds {word[:40]!r}, which is not a number like 1.5") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{role} holds a number that is not finite")
    return np.array(numbers)


def named_lens(model: str, coefficients: Image) -> Lens:
    if model.lower() not in LENS_MODELS:
        raise InputError(f"the distortion model {model!r} is none of {', '.join(LENS_MODELS)}")
    return Lens(LENS_MODELS[model.lower()], tuple(coefficients.tolist()))


def doubt_about(lenses: Iterable[Lens]) -> str | None:
    """For lenses whose model the file does not name."""
    if not any(len(lens.coefficients) == 4 and any(lens.coefficients) for lens in lenses):
        return None
    return (
        "four distortion coefficients are ambiguous, since they fit two lens models: "
        "add `distortion_model: fisheye` or `distortion_model: radtan` to the calibration"
    )


def lines(text: str) -> list[str]:
    """The lines that hold anything besides a comment."""
    return [content for line in text.splitlines() if (content := line.partition("#")[0].strip())]


def from_lines(text: str, separator: str) -> Fields:
    parts = (line.partition(separator) for line in lines(text))
    return Fields((key.strip(), value.strip()) for key, found, value in parts if found)


class _Loader(yaml.BaseLoader):
    """Builds only text, lists and `Fields`, and passes over tags such as OpenCV's."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise InputError("a key must be a word")
        return Fields((key.value, self.construct_object(value, deep)) for key, value in node.value)


def from_yaml(text: str) -> Fields:
    """YAML or JSON."""
    # Up to version 4, OpenCV starts with a directive that is not YAML.
    text = re.sub(r"^%YAML.*", "", text, flags=re.MULTILINE)
    try:
        documents = [document for document in yaml.load_all(text.expandtabs(2), _Loader) if document]
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"not valid YAML: {reason}") from error
    if not all(isinstance(document, Fields) for document in documents):
        return Fields()
    # A ROS topic that is printed for a while repeats its message, under ever new headers.
    if all("header" in each and _same_lens(each, documents[0]) for each in documents):
        documents = documents[:1]
    return Fields(item for document in documents for item in document.items())


def from_xml(text: str) -> Fields:
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"not valid XML: {error}") from error
    return Fields((node.tag, node.findtext("data", node.text or "").strip()) for node in root)


def _same_lens(first: Fields, second: Fields) -> bool:
    keys = [key for key in first if key.upper() in ("K", "D", "R", "P")]
    return bool(keys) and all(np.array_equal(first.numbers(key), second.numbers(key)) for key in keys)


def _rotation(matrix: Image, key: str) -> Image:
    if not np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-2) or np.linalg.det(matrix) < 0:
        raise InputError(f"{key} does not hold a rotation matrix")
    return matrix


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
