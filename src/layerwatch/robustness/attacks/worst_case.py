"""The worst that any attack does to each image within a budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from layerwatch.errors import unknown
from layerwatch.robustness.attacks import black_box, gradient
from layerwatch.robustness.attacks.budget import Budget
from layerwatch.robustness.classifier import batches, frozen, margins, pixels, with_labels

ATTACKS: dict[str, Callable[..., torch.Tensor]] = {
    "fgsm": gradient.fgsm,
    "pgd": gradient.pgd,
    "margin_pgd": gradient.margin_pgd,
    "noise": black_box.noise,
    "salt_and_pepper": black_box.salt_and_pepper,
    "inversion": black_box.inversion,
    "squares": black_box.squares,
}
_BLACK_BOX = {"noise", "salt_and_pepper", "inversion", "squares"}
_SUSPICIOUS_SHARE = 0.02


@dataclass(frozen=True)
class WorstCase:
    """A stronger attack may exist: `accuracy` is an upper bound, and `loss` a lower one.

    `by_attack` is the accuracy that is left after each attack and those before it.
    """

    images: torch.Tensor
    losses: torch.Tensor
    right: torch.Tensor
    survived: torch.Tensor
    by_attack: dict[str, float]
    masked_gradient_signs: list[str]

    @property
    def accuracy(self) -> float:
        return float(self.survived.double().mean())

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def worst_case(
    model: nn.Module,
    images: torch.Tensor,
    labels: torch.Tensor,
    norm: str,
    epsilon: float,
    *,
    attacks: Sequence[str] = tuple(ATTACKS),
    steps: int = 40,
    restarts: int = 2,
    queries: int = 200,
    candidates: Sequence[torch.Tensor] = (),
    seed: int = 0,
) -> WorstCase:
    """Equation 1 of Namiot and Romanov (2024). `candidates` are attacked images found elsewhere."""
    for name in attacks:
        if name not in ATTACKS:
            raise unknown("attack", name, ATTACKS)
    settings = {
        "pgd": {"steps": steps},
        "margin_pgd": {"steps": steps},
        "squares": {"queries": queries},
    }
    runs = [
        (name, partial(ATTACKS[name], **settings.get(name, {})))
        for name in ATTACKS
        if name in attacks
        for _ in range(restarts if name.endswith("pgd") else 1)
    ]
    model, labels = with_labels(model, images, labels)
    with frozen(model, seed) as device:
        parts = [
            _attack_batch(model, some, classes, Budget(norm, epsilon), runs, others)
            for some, classes, *others in batches(device, images, labels, *map(pixels, candidates))
        ]
    worst, losses, first_broken, flat = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    names = ["clean", *(name for name, _ in runs), "others"]
    left = {name: float((first_broken > at).double().mean()) for at, name in enumerate(names)}
    right, survived = first_broken > 0, first_broken == len(names)
    return WorstCase(worst, losses, right, survived, left, _masking_signs(left, flat[right]))


def _attack_batch(
    model: nn.Module,
    images: torch.Tensor,
    labels: torch.Tensor,
    budget: Budget,
    runs: Sequence[tuple[str, Callable[..., torch.Tensor]]],
    candidates: list[torch.Tensor],
) -> tuple[torch.Tensor, ...]:
    logits, slope = gradient.slope(model, images, labels, margins)
    worst, everyone = images.clone(), torch.arange(len(images), device=images.device)
    never = len(runs) + 2
    first_broken = (logits.argmax(1) == labels) * never

    def keep_worse(turn: int, rows: torch.Tensor, tried: torch.Tensor) -> None:
        tried = budget.project(tried, images[rows])
        new, classes = model(tried), labels[rows]
        worse = gradient.badness(new, classes) > gradient.badness(logits[rows], classes)
        worst[rows[worse]], logits[rows[worse]] = tried[worse], new[worse]
        first_broken[rows[(new.argmax(1) != classes) & (first_broken[rows] == never)]] = turn

    for turn, (_, attack) in enumerate(runs, 1):
        # The first two raise every image's loss. The others only try those that still stand.
        rows = everyone if turn <= 2 else everyone[first_broken == never]
        if len(rows):
            keep_worse(turn, rows, attack(model, images[rows], labels[rows], budget))
    for tried in candidates:
        keep_worse(never - 1, everyone, tried)
    flat = (slope == 0).flatten(1).all(1)
    return worst, gradient.cross_entropy(logits, labels), first_broken, flat


def _masking_signs(left: dict[str, float], flat: torch.Tensor) -> list[str]:
    signs = []
    with_gradients = [left[name] for name in ("pgd", "margin_pgd") if name in left]
    without = [share for name, share in left.items() if name in _BLACK_BOX]
    if with_gradients and without and with_gradients[-1] - without[-1] > _SUSPICIOUS_SHARE:
        signs.append("black-box attacks break images that PGD does not")
    if flat.double().mean() > _SUSPICIOUS_SHARE:
        signs.append("the gradient is zero at some images")
    return signs
