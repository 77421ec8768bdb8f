"""Interval bound propagation (Gowal et al., 2018) through a traced network."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import fx, nn

from layerwatch.activations.devices import with_doubles
from layerwatch.activations.network import Network
from layerwatch.activations.outputs import class_logits
from layerwatch.errors import InputError
from layerwatch.models.autoencoder import Autoencoder
from layerwatch.robustness.attacks.budget import Budget
from layerwatch.robustness.certificates.rules import (
    EXACT,
    OWN_LAYERS,
    Interval,
    Rounding,
    apply_rule,
    holds_interval,
)
from layerwatch.robustness.classifier import Classifier, batches, frozen, margins, with_labels

# Bounds are computed in double precision. This leaves room for the network's own rounding.
_SLACK = 1e-3


class Unbounded(InputError):
    """The network does something for which there is no sound interval rule."""


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return type(module) in OWN_LAYERS or super().is_leaf_module(module, name)


class _TwoLogits(nn.Module):
    def forward(self, output: torch.Tensor) -> torch.Tensor:
        return class_logits("binary_logit", output)


class IntervalBounds:
    """Bounds on a network's outputs, differentiable in its weights, with room for `rounding`."""

    def __init__(self, model: nn.Module, rounding: Rounding = EXACT) -> None:
        self._rounding = rounding
        classifier = model if isinstance(model, Classifier) else Classifier(model)
        model, meaning = classifier.model, classifier.meaning
        if "probabilit" in meaning:
            raise Unbounded(
                "Cannot bound probabilities or their logarithms. "
                "Pass the model without its last Softmax, LogSoftmax or Sigmoid."
            )
        self._root = nn.Sequential(model, *[_TwoLogits()] * (meaning == "binary_logit"))
        for name, layer in model.named_modules():
            if layer._forward_hooks or layer._forward_pre_hooks:
                raise Unbounded(f"Cannot bound {name or 'the model'}: a hook may change it.")
        try:
            self._nodes = list(_Tracer().trace(self._root).nodes)
        except Exception as error:
            raise Unbounded(
                f"Cannot bound {type(model).__name__}: tracing fails: {error}"
            ) from error

    def __call__(self, lower: torch.Tensor, upper: torch.Tensor) -> Interval:
        return self._propagate(Interval(lower, upper), self._nodes[-1].args[0])

    def worst_logits(
        self, lower: torch.Tensor, upper: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        """An upper bound on each logit less the right one."""
        last: Any = self._nodes[-1].args[0]
        layer = self._root.get_submodule(last.target) if last.op == "call_module" else None
        if type(layer) is not nn.Linear:
            low, high = self(lower, upper)
            return (high - low.gather(1, labels[:, None])).scatter(1, labels[:, None], 0.0)
        # Bounding differences of logits at once is tighter than bounding each.
        low, high = self._propagate(Interval(lower, upper), last.args[0])
        centre = layer((low + high) / 2)
        sizes = (layer.weight[None] - layer.weight[labels][:, None]).abs()
        spread = (sizes @ ((high - low) / 2)[..., None])[..., 0]
        worst = torch.as_tensor(centre - centre.gather(1, labels[:, None]) + spread)
        if self._rounding.linear:
            errors = self._rounding.linear * high.maximum(-low) @ layer.weight.abs().T
            worst += (errors + errors.gather(1, labels[:, None])).scatter(1, labels[:, None], 0.0)
        return worst

    def _propagate(self, inputs: Interval, wanted: Any) -> Interval:
        values: dict[fx.Node, Any] = {self._nodes[0]: inputs}
        for node in self._nodes[1:-1]:
            if wanted in values:
                break
            values[node] = self._step(node, *fx.node.map_arg((node.args, node.kwargs), values.get))
        if not isinstance(wanted, fx.Node) or not isinstance(result := values[wanted], Interval):
            raise Unbounded("Cannot bound a model that does not return one tensor.")
        return result

    def _step(self, node: fx.Node, arguments: Any, keywords: Any) -> Any:
        target: Any = node.target
        if node.op == "get_attr":
            owner, _, name = target.rpartition(".")
            return getattr(self._root.get_submodule(owner), name)
        run: Callable[..., Any] = target
        kind = target
        if node.op == "call_module":
            kind = type(run := self._root.get_submodule(target))
        elif node.op == "call_method":
            run = lambda first, *rest, **named: getattr(first, target)(*rest, **named)  # noqa: E731
        if not holds_interval((arguments, keywords)):
            return run(*arguments, **keywords)
        if (result := apply_rule(kind, run, arguments, keywords, self._rounding)) is None:
            where = f" ({target.partition('.')[2]})" if node.op == "call_module" else ""
            raise Unbounded(
                f"Cannot bound {getattr(kind, '__name__', kind)}{where}: it has no rule."
            )
        return result


def around(images: torch.Tensor, epsilon: float) -> Interval:
    return Interval((images - epsilon).clamp_min(0), (images + epsilon).clamp_max(1))


def certify(
    model: nn.Module, images: torch.Tensor, labels: torch.Tensor, epsilon: float
) -> torch.Tensor:
    """For each image, whether every image within `epsilon` in L-infinity gets its label."""
    Budget("linf", epsilon)
    return _certify(model, images, labels, lambda some: around(_doubles(some), epsilon))


def certify_latent(
    model: nn.Module,
    autoencoder: Autoencoder,
    images: torch.Tensor,
    labels: torch.Tensor,
    radius: float,
) -> torch.Tensor:
    """The same for every image that `semantic_attack` can reach within `radius`."""
    decoder = IntervalBounds(_in_doubles(autoencoder.decoder))

    def reach(some: torch.Tensor) -> Interval:
        codes, details = (_doubles(part) for part in autoencoder.split(some))
        return Interval(
            *((one + details).clamp(0, 1) for one in decoder(codes - radius, codes + radius))
        )

    return _certify(model, images, labels, reach)


def _doubles(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(with_doubles(tensor.device)).double()


def _in_doubles(model: nn.Module) -> nn.Module:
    return copy.deepcopy(model).to(with_doubles(Network(model).device)).double()


def _certify(
    model: nn.Module,
    images: torch.Tensor,
    labels: torch.Tensor,
    reach: Callable[[torch.Tensor], Interval],
) -> torch.Tensor:
    (model, labels), proven = with_labels(model, images, labels), []
    if torch.finfo(model.precision).eps > torch.finfo(torch.float32).eps:
        raise Unbounded(
            f"Cannot bound a model in half precision ({model.precision}): its rounding is larger "
            "than the margin that the proof leaves. Certify and serve model.float()."
        )
    with frozen(model) as device, torch.no_grad():
        exact = Classifier(_in_doubles(model.model), model.meaning)
        bounds, served = IntervalBounds(exact), IntervalBounds(exact, Rounding.on(device))
        for some, classes in batches(device, images, labels):
            point, classes = _doubles(some[:4]), classes.to(with_doubles(device))
            if not torch.allclose(
                bounds(point.clone(), point.clone()).lower, exact(point), atol=1e-6
            ):
                raise Unbounded("Cannot bound the model: its trace computes something else.")
            worst = served.worst_logits(*reach(some), classes)
            proven.append((margins(worst, classes) < -_SLACK).cpu())
    return torch.cat(proven)
