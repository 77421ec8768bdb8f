"""Measure several classifiers in the same ways, on the same images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
import torch

from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.natural import COMBINED, natural
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.models.autoencoder import Autoencoder
from layerwatch.robustness import reliability
from layerwatch.robustness.attacks import nearest
from layerwatch.robustness.attacks.patch import patch_attack
from layerwatch.robustness.attacks.semantic import semantic_attack
from layerwatch.robustness.attacks.worst_case import worst_case
from layerwatch.robustness.certificates.intervals import Unbounded, certify_latent
from layerwatch.robustness.certificates.smoothing import Smoothed
from layerwatch.robustness.classifier import as_classifier, batches, frozen, logits_of
from layerwatch.robustness.tables import COLUMNS, Models, share_of

SHOWN = 8


@dataclass(frozen=True)
class Attacking:
    """`budgets` lists each norm's epsilons."""

    examples: int = 200
    budgets: Mapping[str, Sequence[float]] = field(default_factory=dict)
    steps: int = 40
    restarts: int = 2
    queries: int = 200
    patch_share: float = 0.04
    latent_radii: Sequence[float] = (0.01, 0.1, 0.5)


def attack_models(
    models: Models, data: ImageSet, settings: Attacking
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, torch.Tensor], dict[str, torch.Tensor]]:
    """A row for each budget; a row for each norm; attacked images; and who survived each budget."""
    images, labels = data.images[: settings.examples], data.labels[: settings.examples]
    effort = {"steps": settings.steps, "restarts": settings.restarts, "queries": settings.queries}
    by_budget, by_norm, shown, survivors = [], [], {"clean": images[:SHOWN]}, []
    for name, model in models.items():
        logits = logits_of(model, images)
        right, targets = logits.argmax(1) == labels, (labels + 1) % logits.shape[1]
        for norm, epsilons in settings.budgets.items():
            search = {"norm": norm, "steps": settings.steps}
            own = nearest.nearest_adversarial(model, images, logits.argmax(1), **search)  # type: ignore[arg-type]
            aimed = nearest.nearest_adversarial(model, images, targets, targeted=True, **search)  # type: ignore[arg-type]
            found, robustness = [own.images, aimed.images], own.distances
            for epsilon in sorted(epsilons):
                worst = worst_case(model, images, labels, norm, epsilon, candidates=found, **effort)  # type: ignore[arg-type]
                found = [own.images, worst.images]
                robustness = robustness.where(
                    ~right | worst.survived, robustness.clamp_max(epsilon)
                )
                survivors.append(worst.survived)
                by_budget.append(
                    {"model": name, "norm": norm, "epsilon": epsilon, "n": len(labels)}
                    | {"attacked": worst.accuracy, "worst_loss": worst.loss}
                    | {"frequency": nearest.adversarial_frequency(robustness, epsilon)}
                    | {"severity": nearest.adversarial_severity(robustness, epsilon)}
                    | {key: share for key, share in worst.by_attack.items() if key != "others"}
                    | {"masked_gradients": "; ".join(worst.masked_gradient_signs)}
                )
            shown[f"{name}, {norm} {max(epsilons):.3g}"] = to_bytes(found[-1][:SHOWN])
            to_wrong = nearest.Nearest(robustness.where(right, 0), own.images)
            by_norm += [
                (name, norm, kind, one.found, one.mean, one.median)
                for kind, one in (("untargeted", to_wrong), ("targeted", aimed))
            ]
    distances = pd.DataFrame(by_norm, columns=["model", "norm", "goal", "found", "mean", "median"])
    return pd.DataFrame(by_budget), distances, shown, {"survived": torch.stack(survivors)}


def smoothed_table(
    name: str, smoothed: Smoothed, data: ImageSet, epsilons: Sequence[float]
) -> pd.DataFrame:
    """COLUMNS for a smoothed classifier."""
    right = smoothed.predict(data.images) == data.labels
    classes, radii = smoothed.certify(data.images)
    standing, rows = right, []
    for epsilon in sorted(epsilons):
        attacked = smoothed.attack(data.images, data.labels, epsilon)
        standing = standing & (smoothed.predict(attacked) == data.labels)
        proven = (classes == data.labels) & (radii >= epsilon)
        rows.append((name, "l2", epsilon, len(data), *map(share_of, (right, standing, proven))))
    return pd.DataFrame(rows, columns=COLUMNS)


def beyond_norms(
    models: Models, autoencoder: Autoencoder, data: ImageSet, settings: Attacking
) -> tuple[pd.DataFrame, dict[str, torch.Tensor]]:
    """Patches and latent neighbourhoods: `model, threat, size, clean, attacked, certified`."""
    data, rows = data[: settings.examples], []
    shown: dict[str, torch.Tensor] = {}
    for name, given in models.items():
        model = as_classifier(given, data.images)
        right = logits_of(model, data.images).argmax(1) == data.labels
        patched, standing = patch_attack(model, data.images, data.labels, settings.patch_share)
        rows.append((name, "patch", settings.patch_share, share_of(right), share_of(standing), 0.0))
        standing, moved = right, to_unit(data.images)
        for radius in sorted(settings.latent_radii):
            with frozen(model) as device:
                parts = batches(device, data.images, data.labels)
                moved = torch.cat(
                    [semantic_attack(model, autoencoder, x, y, radius) for x, y in parts]
                )
            standing = standing & (logits_of(model, moved).argmax(1) == data.labels)
            try:
                proven = share_of(
                    certify_latent(model, autoencoder, data.images, data.labels, radius)
                )
            except Unbounded:
                proven = 0.0
            rows.append((name, "latent", radius, share_of(right), share_of(standing), proven))
        shown |= {f"{name}, patch": patched[:SHOWN], f"{name}, latent": moved[:SHOWN].cpu()}
    table = pd.DataFrame(
        rows, columns=["model", "threat", "size", "clean", "attacked", "certified"]
    )
    return table, {name: to_bytes(images) for name, images in list(shown.items())[:2]}


def reliability_table(models: Models, data: ImageSet, shots: Sequence[int]) -> pd.DataFrame:
    """The covariate shift is the combined natural corruption, at strength 3."""
    shifted = natural(to_unit(data.images), COMBINED, 3, Draws(0))
    rows = [
        {"model": name}
        | reliability.generalisation(model, data.images, data.labels, shifted)
        | reliability.uncertainty(model, data.images, data.labels)
        | {
            f"after_{count}_shots": accuracy
            for count, accuracy in reliability.adaptation(
                model, shifted, data.labels, shots
            ).items()
        }
        for name, model in models.items()
    ]
    return pd.DataFrame(rows)


def hardening_table(
    by_corruption: pd.DataFrame, trained_on: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """Clean accuracy, and what the corruptions cost that no model was trained on."""
    seen = {COMBINED, *(name for names in trained_on.values() for name in names)}
    clean = (
        by_corruption[by_corruption["strength"] == 0]
        .groupby("model", sort=False)["accuracy"]
        .mean()
    )
    shifted = by_corruption[by_corruption["strength"] > 0]
    means = {
        name: rows.groupby("model")["accuracy"].mean().reindex(clean.index)
        for name, rows in (("all", shifted), ("unseen", shifted[~shifted["corruption"].isin(seen)]))
    }
    columns = {"clean": clean, "clean_cost": clean.iloc[0] - clean}
    columns |= {f"{name}_corruptions": mean for name, mean in means.items()}
    return pd.DataFrame(columns | {"lost_to_unseen": clean - means["unseen"]}).reset_index()
