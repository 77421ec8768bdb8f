"""The methods by name. A new method needs one entry here."""

from collections.abc import Callable
from functools import partial
from typing import Any

from layerwatch.detectors.baselines import Baseline
from layerwatch.detectors.default.method import Default
from layerwatch.detectors.ks_boost.method import KsBoost
from layerwatch.detectors.method import Method
from layerwatch.errors import unknown, with_settings

METHODS: dict[str, Callable[..., Method]] = {
    "default": Default,
    "ks_boost": KsBoost,
    "bbsd": partial(Baseline, "bbsd", "softmax", True),
    "bbsd_full": partial(Baseline, "bbsd_full", "softmax", False),
    "msp": partial(Baseline, "msp", "msp", False),
    "max_logit": partial(Baseline, "max_logit", "max_logit", False),
    "odin": partial(Baseline, "odin", "odin", False),
}


def make_method(method: str, **settings: Any) -> Method:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    return with_settings(METHODS[method], settings)
