"""What each column of a table is, and how it becomes numbers."""

import zlib
from dataclasses import dataclass, field
from datetime import datetime, timedelta

NUMBER, CATEGORY, DATE, VECTOR, TEXT = "number", "category", "date", "vector", "text"
SHARE = "share"  # A number that is shown as a part of its scale.
NARROWEST_EMBEDDING, MOST_LABELS = 64, 1000


def category_code(category: str) -> int:
    """A hash that a float32 holds exactly.

    Numbering the reference's own categories would make its rare ones look commoner than they are.
    """
    return zlib.crc32(category.encode(errors="replace")) % 2**22


@dataclass(frozen=True)
class Column:
    """A column, or any other value that is measured on each example.

    A category has `labels` by their codes. A date is counted in days from 1970, or `since` the date
    in another column; `written` is its format. Numbers lie about `centre`, within about `scale`.
    """

    name: str
    role: str = NUMBER
    width: int = 1
    labels: dict[str, str] = field(default_factory=dict)
    written: str | None = None
    since: str | None = None
    centre: float = 0.0
    scale: float = 1.0

    @property
    def knows_all(self) -> bool:
        """Whether `labels` has every category of the reference."""
        return len(self.labels) < MOST_LABELS

    def show(self, value: float) -> str:
        """One value as a person reads it."""
        if value != value:
            return "empty"
        if self.role == CATEGORY:
            return self.labels.get(str(int(value)), "other") if self.labels else str(int(value))
        if self.role == SHARE:
            return f"{(value - self.centre) / self.scale:.1%}"
        if self.role == DATE and self.since is None and -700_000 < value < 2_900_000:
            return (datetime(1970, 1, 1) + timedelta(float(value))).date().isoformat()
        shown = f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"
        return f"{shown} days" if self.role == DATE else shown


@dataclass(frozen=True)
class Layout:
    """The `columns` that are read, and the others with the reason for which they were `left_out`.

    Of those, `ids` names each row and `text` shows it. `predictions` are a model's logged outputs,
    which `are_chances` if they lie between 0 and 1.
    The layout `is_input` unless a processor builds the network's input from the table. A model that
    takes the columns `by_place` needs them in the reference's order.
    """

    columns: list[Column]
    left_out: dict[str, str] = field(default_factory=dict)
    ids: str | None = None
    text: str | None = None
    predictions: list[str] = field(default_factory=list)
    are_chances: bool = False
    is_input: bool = True
    by_place: bool = False

    @property
    def narrow(self) -> list[Column]:
        """The columns that hold numbers, and no embedding."""
        return [one for one in self.columns if one.role != TEXT and one.width < NARROWEST_EMBEDDING]

    @property
    def scalars(self) -> list[Column]:
        """One for each value of the `narrow` columns."""
        return [
            Column(f"{column.name}[{at}]") if column.role == VECTOR else column
            for column in self.narrow
            for at in range(column.width)
        ]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)
