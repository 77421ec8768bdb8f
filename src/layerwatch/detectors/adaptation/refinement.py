"""Move the early layers' targets, by gradient, to where the answers are sure and still varied."""

from dataclasses import replace

import torch

from layerwatch.activations.corrections import Correction, changing, keeps_statistics
from layerwatch.activations.outputs import class_logits
from layerwatch.activations.taps import main_tensor
from layerwatch.detectors.adaptation.acceptance import restored
from layerwatch.detectors.adaptation.alignment import Aligned, Aligner
from layerwatch.detectors.adaptation.targets import example_moments
from layerwatch.inputs.batch import Batch, join

_FEWEST_EXAMPLES, _BATCH, _SMALLEST_BATCH = 200, 100, 64
_STEPS, _RATE = 30, 0.02
_MOST_IMBALANCE = 0.1
# Gradient steps have a noise of their own, which only damage that is left can pay for.
_RESTORED = 0.965


def worth_refining(aligner: Aligner, aligned: Aligned) -> bool:
    """It needs batch normalisation, and large batches in which a few classes keep their shares."""
    targets, batches = aligner.targets, aligner.batches
    return (
        targets.centres is None
        and keeps_statistics(aligner.network.layers[targets.taps[0].layer])
        and restored(aligner, aligned) < _RESTORED
        and len(aligned.values) >= _FEWEST_EXAMPLES
        and aligner.form.batch_size >= _SMALLEST_BATCH
        and len({batch.shapes for batch in batches}) == 1
        and float((aligned.shares - targets.prior).abs().sum()) / 2 <= _MOST_IMBALANCE
    )


def refine(aligner: Aligner, aligned: Aligned, seed: int) -> Aligned:
    """Information maximisation (Liang et al., 2020), on softened logits.

    At their own temperature nearly all answers are sure already, and give no gradient.
    """
    network, form, taps = aligner.network, aligner.form, aligner.targets.taps
    logs = aligner.sensors.outputs(aligned.values).clamp_min(1e-38).log()
    temperature = max(1.0, 1.1 * float(logs.std(1).mean()))
    examples, generator = join(aligner.batches), torch.Generator().manual_seed(seed)
    with torch.inference_mode(False), torch.enable_grad():
        goals = [one.to(network.device).clone() for one in aligner.targets.given(aligned.shares)]
        shares = aligned.shares.to(network.device).clone()
        moves = [
            torch.zeros_like(one, requires_grad=True) for one in goals[: (len(goals) + 1) // 2]
        ]

        def moved(index: int) -> torch.Tensor:
            if index >= len(moves):
                return goals[index]
            (mean, variance), (shift, growth) = goals[index], moves[index]
            return torch.stack([mean + shift * variance.sqrt(), variance * (2 * growth).exp()])

        def normalise(index: int, values: torch.Tensor) -> torch.Tensor:
            mean, square = example_moments(taps[index], values, batch).mean(0)
            goal, floor = moved(index), 1e-3 * goals[index][1].mean() + 1e-20
            gain = ((goal[1] + floor) / ((square - mean.square()).clamp_min(0) + floor)).sqrt()
            return Correction(gain, goal[0] - gain * mean).apply(taps[index], values)

        optimizer = torch.optim.Adam(moves, betas=(0.8, 0.99))
        for step in range(_STEPS):
            rows = torch.randperm(len(examples), generator=generator)
            batch: Batch = examples.take(rows[: min(_BATCH, form.batch_size)])
            with changing(network, taps, normalise):
                output = main_tensor(network.run(network.place(batch), form.time_first))
            if output is None or not output[0].requires_grad:  # The model stops gradients itself.
                return aligned
            logs = (
                class_logits(aligner.sensors.meaning, output[0].float()) / temperature
            ).log_softmax(1)
            mean = logs.exp().mean(0)
            loss = (mean * (mean / (shares + 1e-3)).log()).sum() - (logs.exp() * logs).sum(1).mean()
            optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            optimizer.zero_grad()
            torch.autograd.backward(loss, inputs=moves)
            optimizer.step()
    corrections, values = aligner.towards([moved(index).detach() for index in range(len(goals))])
    return replace(aligned, corrections=corrections, values=values)
