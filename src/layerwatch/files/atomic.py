"""Write a file whole or not at all."""

import os
import uuid
from pathlib import Path

from filelock import FileLock

StrPath = str | os.PathLike[str]


def write_atomically(path: StrPath, content: bytes | str, exclusive: bool = False) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the old file.

    With `exclusive`, an existing file stays and raises FileExistsError.
    """
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if exclusive:
            _create(target, draft)
        else:
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _create(target: Path, draft: Path) -> None:
    """A hard link is safe between machines too, but some mounts have none."""
    try:
        target.hardlink_to(draft)
    except FileExistsError:
        raise
    except OSError:
        with FileLock(target.with_name(".lock")):
            if target.exists():
                raise FileExistsError(target) from None
            draft.replace(target)
