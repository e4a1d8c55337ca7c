"""pytorch_model.bin, read as weights only."""

import pickle
import warnings
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

_NOT_WEIGHTS = "it holds something other than weights"
_STORAGES = {
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        if file.peek(2).startswith(b"\x80"):
            return _read_first_format(file, path.stat().st_size)
        try:
            with warnings.catch_warnings(action="ignore"):
                stored = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # torch's message explains how to run the file's code.
            raise ValueError(_NOT_WEIGHTS) from None
    return stored.get("state_dict", stored)


def _read_first_format(file: IO[bytes], size: int) -> dict[str, Tensor]:
    """GPT2-Chinese's torch wrote this, and today's will read it only by trusting it.

    Five pickles (three of headers, the tensors' places, the storages' order) precede the storages.
    """
    *_, places, order = (_Places(file).load() for _ in range(5))
    types = {key: dtype for (key, dtype), *_ in places.values()}
    storages = {}
    for key in order:
        length = int.from_bytes(file.read(8), "little") * types[key].itemsize
        if not 0 < length <= size - file.tell():
            raise ValueError("it ends too soon")
        storages[key] = torch.frombuffer(bytearray(file.read(length)), dtype=types[key])
    return {
        name: storages[key].as_strided(shape, strides, offset)
        for name, ((key, _), offset, shape, strides) in places.items()
    }


class _Places(pickle.Unpickler):
    """Reads where each tensor lies. Nothing that the file names is imported or called."""

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *place: place[:4]
            case "torch", _ if name in _STORAGES:
                return _STORAGES[name]
        raise ValueError(_NOT_WEIGHTS)

    def persistent_load(self, storage: Any) -> tuple[str, torch.dtype]:
        _, dtype, key, *_ = storage
        return key, dtype
