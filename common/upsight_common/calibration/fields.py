"""The named values of a calibration file, whichever syntax it is written in."""

import re
from collections.abc import Iterable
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
        words = [word for row in _as_list(value) for word in _as_list(row)]
        if not all(isinstance(word, str) for word in words):
            raise InputError(f"{key} must hold numbers")
        numbers = parse_numbers(" ".join(words), key)
        if shape and numbers.size != np.prod(shape):
            raise InputError(f"{key} must hold {np.prod(shape)} numbers, not {numbers.size}")
        return numbers.reshape(shape or -1)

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


def projecting_camera(name: str, projection: Image, rotation: Image, size: Size | None) -> Camera:
    """The rectified camera of a 3x4 matrix K [I | t], which applies to the world turned by `rotation`."""
    camera = Camera(name, projection[:, :3])
    translation = np.linalg.solve(camera.matrix, projection[:, 3])
    return Camera(name, camera.matrix, rotation=rotation, translation=translation, size=size)


def lines(text: str) -> list[str]:
    """The lines that hold anything besides a comment."""
    return [content for line in text.splitlines() if (content := line.partition("#")[0].strip())]


def from_lines(text: str, separator: str) -> Fields:
    parts = (line.partition(separator) for line in lines(text))
    return Fields((key.strip(), value.strip()) for key, found, value in parts if found)


class _Loader(yaml.BaseLoader):
    """Builds only text, lists and `Fields`, and passes over tags such as OpenCV's."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        return Fields((str(key.value), self.construct_object(value, deep)) for key, value in node.value)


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
    return Fields(item for document in documents for item in document.items())


def from_xml(text: str) -> Fields:
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"not valid XML: {error}") from error
    return Fields((node.tag, node.findtext("data", node.text or "").strip()) for node in root)


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
