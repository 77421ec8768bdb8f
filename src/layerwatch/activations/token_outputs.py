"""The thesis method's sensors for text: a p-value for each token, and their geometric mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from layerwatch.activations.network import Network
from layerwatch.activations.sampled_outputs import SampledOutputs
from layerwatch.activations.sensors import side_by_side
from layerwatch.activations.taps import read_taps
from layerwatch.inputs.batch import Batch
from layerwatch.inputs.form import InputForm

_BINS = 128
_TOKENS = 8192


@dataclass(frozen=True)
class TokenOutputs:
    """`channels` names each tap's sensors.

    `log_p` has a row a sensor: the logarithm of the two-sided p-value of a token's value among
    the reference's tokens, in even bins of width `step` from `low`, with one more at each end.
    """

    channels: SampledOutputs
    low: torch.Tensor | None = None
    step: torch.Tensor | None = None
    log_p: torch.Tensor | None = None

    @property
    def sources(self) -> list[tuple[str, int]]:
        return self.channels.sources

    def keep(self, columns: torch.Tensor) -> TokenOutputs:
        assert self.low is not None
        assert self.step is not None
        assert self.log_p is not None
        parts = self.low[columns], self.step[columns], self.log_p[columns]
        return TokenOutputs(self.channels.keep(columns), *parts)

    def learn(self, network: Network, form: InputForm, clean: Sequence[Batch]) -> TokenOutputs:
        """Tabulate p-values on an even sample of the tokens in `clean`."""
        stride = 1 + sum(batch.tensors[form.main].numel() for batch in clean) // _TOKENS

        def sample(index: int, tokens: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
            return tokens[real][::stride].cpu()

        parts = [self._read(network, form, network.place(batch), sample) for batch in clean]
        tables = [_tabulate(torch.cat(of_tap)) for of_tap in zip(*parts, strict=True)]
        low, step, log_p = (torch.cat(column) for column in zip(*tables, strict=True))
        return replace(self, low=low, step=step, log_p=log_p)

    def measure(
        self, network: Network, form: InputForm, inputs: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        widths, device = [width for _, width in self.sources], inputs[form.main].device
        low, step, log_p = (
            torch.as_tensor(part, device=device).split(widths)
            for part in (self.low, self.step, self.log_p)
        )

        def geometric_mean(index: int, tokens: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
            tokens, real = tokens.to(device), real.to(device)
            bins = _bins(tokens, low[index], step[index])
            logs = log_p[index].T.gather(0, bins.flatten(0, 1)).view_as(tokens)
            mean: torch.Tensor = (
                real[:, None].float() @ logs / real.sum(1).clamp_min(1).view(-1, 1, 1)
            )
            # Binning would hide NaN, which callers must get to report.
            return mean[:, 0].exp() + 0 * tokens[:, 0]

        return side_by_side(self._read(network, form, inputs, geometric_mean))

    def _read(
        self,
        network: Network,
        form: InputForm,
        inputs: dict[str, torch.Tensor],
        use: Callable[[int, torch.Tensor, torch.Tensor], torch.Tensor],
    ) -> list[torch.Tensor]:
        def reduce(index: int, output: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
            tap, chosen = self.channels.taps[index], self.channels.positions[index]
            tokens = output.movedim(tap.channel_axis, -1).reshape(len(output), -1, tap.channels)
            if len(chosen) < tap.channels:
                tokens = tokens[..., chosen.to(tokens.device)]
            if mask is None or mask.shape != tokens.shape[:2]:
                mask = tokens.new_ones(tokens.shape[:2])
            return use(index, tokens.float(), mask != 0)

        return read_taps(network, form, inputs, self.channels.taps, reduce)


def _bins(values: torch.Tensor, low: torch.Tensor, step: torch.Tensor) -> torch.Tensor:
    return (values - low).div_(step).add_(1).nan_to_num_(0).clamp_(0, _BINS + 1).long()


def _tabulate(tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    low, high = tokens.aminmax(dim=0)
    step = (1.001 * (high - low) / _BINS).clamp_min(1e-12)
    counts = torch.zeros(_BINS + 2, len(low))
    counts.scatter_add_(0, _bins(tokens, low, step), torch.ones_like(tokens))
    below = (counts.cumsum(0) - counts / 2 + 0.5) / (len(tokens) + 1)
    return low, step, (2 * below.minimum(1 - below)).log().T.contiguous()
