"""List the files of a folder."""

import os
from collections.abc import Callable
from pathlib import Path

from natsort import natsorted


def files_in(folder: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    """At any depth and behind links, in order of name with 2 before 10, without hidden ones."""
    found, above = [], {str(folder): {folder.resolve()}}
    for parent, folders, files in os.walk(folder, followlinks=True):
        # A link to a folder that it lies in would never end.
        visited = above.pop(parent)
        targets = {name: Path(parent, name).resolve() for name in folders if name[0] != "."}
        folders[:] = [name for name, target in targets.items() if target not in visited]
        above |= {os.path.join(parent, name): visited | {targets[name]} for name in folders}  # noqa: PTH118
        found += [Path(parent, name) for name in files if name[0] != "."]
    return natsorted(sorted(filter(wanted, found)), lambda path: path.parts)
