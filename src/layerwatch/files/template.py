"""Where the project's own configuration lies."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def template() -> Path:
    """A wheel holds the configuration inside the package, and a checkout beside `src`."""
    return _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
