import csv
import io

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from layerwatch.files.spreadsheets import from_csv, to_csv


@given(st.text("=+-@'\t\",x ", max_size=6))
def test_text_never_starts_a_formula_and_comes_back_whole(start):
    table = pd.DataFrame({f"{start}name": [f"{start}SUM(A1)"], "number": [-1.5]})
    written = to_csv(table)
    (header, _), (cell, number) = csv.reader(io.StringIO(written))
    assert not {header[0], cell[0]} & set("=+-@\t")
    assert number == "-1.5"
    pd.testing.assert_frame_equal(from_csv(written), table)
