"""A model's inputs, read from NumPy's files."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hpcprof.errors import HpcprofError


def read_inputs(path: Path) -> Any:
    """The array of a .npy file, or the arrays of a .npz file by name."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return loaded["arr_0"] if loaded.files == ["arr_0"] else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise HpcprofError(
            f"{path} is not a whole .npy or .npz file of numbers or text. Write it with "
            "numpy.save(), or numpy.savez() with an array for each input."
        ) from error
