"""Arrays and one JSON document in a safetensors file, with a format number and a checksum."""

import json
import math
import mmap
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from bayes_w2v.common.files import spill
from bayes_w2v.common.files.atomic import replacing

type Arrays = dict[str, np.ndarray]

# For each kind of file, the entry of its metadata that holds its format number.
_KEYS = {
    "fit": "bayes_w2v_format",
    "checkpoint": "bayes_w2v_checkpoint",
    "counts": "bayes_w2v_counts",
}
_DTYPES = {"U8": "u1", "I32": "<i4", "I64": "<i8", "F64": "<f8"}  # those of counts


def write(
    path: str | os.PathLike[str], kind: str, version: int, document: object, arrays: Arrays
) -> None:
    # safetensors silently scrambles any other order.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays["json"] = np.frombuffer(json.dumps(document).encode(), np.uint8)
    try:
        with replacing(path) as draft:
            save_file(arrays, draft, {_KEYS[kind]: str(version), "crc32": _checksum(arrays)})
    except SafetensorError as error:
        raise OSError(f"Cannot save to {path}: {error}") from None


def read(
    path: str | os.PathLike[str], kind: str, newest: int, *, may_map: bool = False
) -> tuple[Any, Arrays, int]:
    """The document, the arrays, and the file's format number.

    With ``may_map``, the arrays of a large file are read-only views of it.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"No such file: {path}")
    foreign = f"not a {kind} saved by bayes_w2v".replace("a counts", "counts")
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            version = metadata.get(_KEYS[kind], "")
            if not version.isdigit():
                raise ValueError(f"{path} is {foreign}")
            if int(version) > newest:
                raise ValueError(
                    f"{path} has format {version}, and this bayes_w2v reads up to {newest}. "
                    "Upgrade bayes_w2v."
                )
            is_mapped = may_map and path.stat().st_size > spill.MOST_BYTES_IN_MEMORY
            arrays = _views(path, file) if is_mapped else file.get_tensors()
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged, or {foreign}: {error}") from None
    if _checksum(arrays) != metadata.get("crc32"):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return json.loads(arrays.pop("json").tobytes()), arrays, int(version)


def _views(path: Path, file: safe_open) -> Arrays:
    """The arrays lie end to end at the end of the file, as opening it has checked."""
    with path.open("rb") as raw:
        whole = spill.mapped(raw, mmap.ACCESS_READ)
    arrays, end = {}, len(whole)
    for name in reversed(file.offset_keys()):
        stored = file.get_slice(name)
        dtype, shape = _DTYPES[stored.get_dtype()], stored.get_shape()
        end -= math.prod(shape) * np.dtype(dtype).itemsize
        arrays[name] = np.frombuffer(whole, dtype, math.prod(shape), end).reshape(shape)
    return arrays


def _checksum(arrays: Arrays) -> str:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].data, total)
        spill.release_pages()
    return str(total)
