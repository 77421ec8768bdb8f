"""Clean data; attack, harden and certify any classifier of pixels from 0 to 1."""

from layerwatch.robustness.attacks.nearest import (
    adversarial_frequency,
    adversarial_severity,
    nearest_adversarial,
    pointwise_robustness,
)
from layerwatch.robustness.attacks.patch import patch_attack
from layerwatch.robustness.attacks.worst_case import worst_case
from layerwatch.robustness.certificates.intervals import certify, certify_latent
from layerwatch.robustness.certificates.smoothing import Smoothed
from layerwatch.robustness.classifier import Classifier
from layerwatch.robustness.cleaning.images import clean_images
from layerwatch.robustness.cleaning.tables import clean_table
from layerwatch.robustness.cleaning.texts import clean_parallel
from layerwatch.robustness.hardening import Recipe, harden
from layerwatch.robustness.reliability import adaptation, generalisation, uncertainty

__all__ = [
    "Classifier",
    "Recipe",
    "Smoothed",
    "adaptation",
    "adversarial_frequency",
    "adversarial_severity",
    "certify",
    "certify_latent",
    "clean_images",
    "clean_parallel",
    "clean_table",
    "generalisation",
    "harden",
    "nearest_adversarial",
    "patch_attack",
    "pointwise_robustness",
    "uncertainty",
    "worst_case",
]
