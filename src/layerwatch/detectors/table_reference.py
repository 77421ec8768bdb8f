"""Make a reference of a data frame."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from layerwatch.activations.network import Network
from layerwatch.activations.stand_in import StandIn
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.fitting import Fitting
from layerwatch.detectors.given import as_frame, column_or_values
from layerwatch.detectors.reference import Reference
from layerwatch.detectors.table_layouts import fills_for, reference_rows
from layerwatch.detectors.tables import TableRows
from layerwatch.files.preparation import Preparation
from layerwatch.inputs.cells import Frame
from layerwatch.inputs.layout import Column
from layerwatch.inputs.roles import LABELS, is_embedding


def fit_on_table(
    network: Network,
    settings: Settings,
    frame: Frame,
    given: Reference,
    chosen: Sequence[str] | None,
    predictions: Sequence[str] | None,
) -> tuple[Network, FittedDetector]:
    """The detector and its network, which is new if it is a stand-in."""
    labels = column_or_values(frame, given.labels, "labels")
    groups = column_or_values(frame, given.groups, "groups")
    apart = [frame[one].name for one in (given.labels, given.groups) if isinstance(one, str)]
    rows = reference_rows(Frame(frame.data.drop(columns=apart)), network, chosen, predictions)
    left_out = {str(name): LABELS for name in apart[:1] if isinstance(given.labels, str)}
    layout, own = replace(rows.layout, left_out=rows.layout.left_out | left_out), settings
    rows, classes = replace(rows, layout=layout), given.classes
    if network.name is None:
        output = _logged_output(rows)
        layout = replace(layout, are_chances=output not in ("other", "regression"))
        rows = replace(rows, layout=layout, network=(network := Network(StandIn(layout))))
        classes = classes or _classes_in_names(layout.predictions)
        kind = "embedding" if is_embedding(layout) else "table"
        own = replace(own, kind=own.kind or kind, output=own.output or output)
    elif rows.number_type != "float" and len(layout.scalars) == len(layout.columns):
        own = replace(own, kind=own.kind or "table")
    names = [column.name for column in layout.columns]
    anomalies = given.anomalies
    if anomalies is not None and (expected := as_frame(anomalies, network, names)) is not None:
        anomalies = replace(rows, frame=expected)
    parts = Preparation(columns=names), classes, layout, fills_for(rows)
    reference = Reference(rows, labels, anomalies, groups, *parts)
    fitted = Fitting({"": own.method}, own).fit(network, reference)[1][""]
    if (profile := fitted.profile) and (previews := rows.previews(profile.rows)):
        profile = replace(profile, ordinary=previews)
    return network, replace(fitted, settings=settings, layout=layout, profile=profile)


def _logged_output(rows: TableRows) -> str:
    if not (names := rows.layout.predictions):
        return "other"
    values = rows.frame.encode([Column(name) for name in names])
    if np.nanmin(values) < 0 or np.nanmax(values) > 1:
        return "regression"
    if len(names) == 1:
        return "binary_probability"
    return "probabilities" if np.nanmax(abs(values.sum(1) - 1)) < 0.02 else "multi_label"


def _classes_in_names(predictions: list[str]) -> list[str] | None:
    """As in prob_cat and prob_dog."""
    names = [name.partition("_")[2] for name in predictions]
    start = os.path.commonprefix(names).rfind("_") + 1
    names = [name[start:] for name in names]
    return names if len({*names} - {""}) == len(names) > 1 else None
