"""The baselines' sensors: scores of a classifier's output."""

from dataclasses import dataclass

import torch

from layerwatch.activations.network import Network
from layerwatch.activations.outputs import Meaning, class_count, class_logits, require_classes
from layerwatch.activations.sensors import runs_of
from layerwatch.activations.survey import Survey
from layerwatch.activations.taps import Tap, main_tensor
from layerwatch.errors import InputError
from layerwatch.inputs.form import InputForm

# The settings of Liang, Li and Srikant (2018), for inputs from 0 to 1.
_ODIN_TEMPERATURE = 1000
_ODIN_STEP = 0.0014


@dataclass(frozen=True)
class OutputScores:
    """Some of: the softmax, its largest entry (`msp`) and `max_logit`; or `odin` alone."""

    logits: Tap
    scores: tuple[str, ...]
    meaning: Meaning = "logits"

    @classmethod
    def plan(
        cls, network: Network, form: InputForm, found: Survey, scores: tuple[str, ...]
    ) -> OutputScores:
        require_classes(found.meaning, "This baseline")
        if (output := found.output(network)) is None:
            raise InputError("This baseline needs a classifier that returns logits.")
        if "odin" in scores and form.number_type != "float":
            raise InputError("ODIN needs floating-point inputs, to follow their gradient.")
        return cls(output, scores, found.meaning)

    @property
    def sources(self) -> list[tuple[str, int]]:
        return [(self.logits.layer, self._width(score)) for score in self.scores]

    def _width(self, score: str) -> int:
        return class_count(self.meaning, self.logits.channels) if score == "softmax" else 1

    def columns(self, score: str) -> torch.Tensor:
        run = runs_of((one, self._width(one)) for one in self.scores)[score]
        return torch.arange(run.start, run.stop)

    def measure(
        self, network: Network, form: InputForm, inputs: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        def logits_of(main: torch.Tensor) -> torch.Tensor:
            found = main_tensor(network.run(inputs | {form.main: main}, form.time_first))
            assert found is not None
            return class_logits(self.meaning, found[0].float().reshape(len(main), -1))

        def log_confidence(main: torch.Tensor) -> torch.Tensor:
            return (logits_of(main).cpu().double() / _ODIN_TEMPERATURE).log_softmax(1).amax(1)

        main = inputs[form.main]
        if "odin" in self.scores:
            main = main.detach().requires_grad_()
            with torch.enable_grad():
                confidence = log_confidence(main.clone()).sum()
                (slope,) = torch.autograd.grad(confidence, main)
            return log_confidence(main.detach() + _ODIN_STEP * slope.sign())[:, None].float()
        logits = logits_of(main)
        softmax = logits.softmax(1)
        values = {"softmax": softmax, "msp": softmax.amax(1), "max_logit": logits.amax(1)}
        return torch.column_stack([values[score] for score in self.scores])
