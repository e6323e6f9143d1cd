"""Our `mlp` written in PyTorch, as its peer: the same inputs, layers, starting weights, schedules and optimiser."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cases_neural import Settings
from datasets import Outline, Values

SAMPLE = 4096
MOST_FLAGS = 9
EMBEDDING = 8
MIXTURES = 3
PREDICTED_TOGETHER = 4096


class Inputs:
    """Scaled numbers and flags in one matrix, led by the periodic numbers, and the table lines of other categories."""

    def __init__(self, outline: Outline, rows: Values, has_waves: bool) -> None:
        sample = rows[:: math.ceil(len(rows) / SAMPLE), outline.numeric]
        least, low, centre, high, most = np.nanquantile(sample, [0, 0.25, 0.5, 0.75, 1], axis=0).astype(np.float32)
        spread = np.where(high > low, high - low, (most - least) / 2)
        is_periodic = ((sample > least) & (sample < most)).any(axis=0) & has_waves
        order = np.argsort(~is_periodic, kind="stable")
        self.periodic = int(is_periodic.sum())
        self.numbers = np.array(outline.numeric, dtype=int)[order]
        self.centre = torch.from_numpy(centre[order])
        self.scale = torch.from_numpy(np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)[order])
        self.gaps = np.flatnonzero(np.take(np.isnan(rows).any(axis=0), self.numbers))
        self.slots: dict[int, Tensor] = {}
        for column in outline.categorical:
            counts = torch.bincount(self.codes(rows, column), minlength=(outline.levels[column] or 0) + 1)
            self.slots[column] = torch.cumsum(counts >= 2, 0) * (counts >= 2)
        self.lines = sum(int(slots.max()) + 1 for slots in self.slots.values() if slots.max() > MOST_FLAGS)

    @staticmethod
    def codes(rows: Values, column: int) -> Tensor:
        return torch.from_numpy(np.nan_to_num(rows[:, column], nan=-1).astype(np.int64) + 1)

    def encode(self, rows: Values) -> tuple[Tensor, Tensor]:
        numbers = torch.from_numpy(rows[:, self.numbers])
        gaps = numbers[:, self.gaps].isnan()
        numbers.sub_(self.centre).mul_(self.scale).nan_to_num_().clamp_(-1e3, 1e3)
        fixed = [numbers.mul_(numbers.square().div_(9).add_(1).rsqrt_()), gaps]
        lines, first_line = [torch.zeros(len(rows), 0, dtype=torch.int64)], 0
        for column, slots in self.slots.items():
            found, count = slots[self.codes(rows, column)][:, None], int(slots.max())
            if count > MOST_FLAGS:
                lines.append(found + first_line)
                first_line += count + 1
            else:
                fixed.append(found == torch.arange(1, count + 1))
        return torch.cat(fixed, 1), torch.cat(lines, 1)


def uniform(size: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-size, size))


class Net(nn.Module):
    def __init__(self, settings: Settings, inputs: Inputs, fixed: int, embedded: int, baseline: Tensor) -> None:
        super().__init__()
        self.periodic = inputs.periodic
        self.frequencies = nn.Parameter(settings.frequency * torch.randn(self.periodic, 1, settings.waves))
        self.phases = uniform(0.5, self.periodic, 1, settings.waves)
        self.mixtures = uniform(max(settings.waves, 1) ** -0.5, self.periodic, settings.waves, MIXTURES)
        self.table = uniform(0.1, inputs.lines, EMBEDDING)
        widths = [fixed + MIXTURES * self.periodic + EMBEDDING * embedded] + [settings.width] * settings.layers
        self.scales = nn.Parameter(torch.ones(widths[0]))
        self.weights = nn.ParameterList(uniform(math.sqrt(6 / a), b, a) for a, b in pairwise(widths))
        self.biases = nn.ParameterList(uniform(0.5, width) for width in widths[1:])
        self.weights.append(nn.Parameter(torch.zeros(len(baseline), settings.width)))
        self.biases.append(nn.Parameter(baseline))
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def groups(self) -> list[dict[str, Any]]:
        """The parts of the net, each with its factors on the rate and on the decay."""
        parts = [
            ([self.scales], 2.0, 2.0),
            (list(self.biases), 0.1, 0.0),
            ([self.frequencies, self.phases, self.mixtures], 0.3, 0.1),
            ([self.table], 0.5, 6.0),
            *(([weights], weights.shape[1] ** -0.5, 1.0) for weights in self.weights),
        ]
        return [{"params": params, "rate": rate, "decay": decay} for params, rate, decay in parts if params[0].numel()]

    def forward(self, fixed: Tensor, lines: Tensor, dropout: float) -> Tensor:
        parts = [fixed]
        if self.periodic:
            turns = torch.addcmul(self.phases, fixed[:, : self.periodic].T[:, :, None], self.frequencies)
            parts.append(torch.bmm(torch.cos(math.tau * turns), self.mixtures).transpose(0, 1).flatten(1))
        if lines.shape[1]:
            parts.append(nn.functional.embedding(lines, self.table).flatten(1))
        units = torch.cat(parts, 1) * self.scales
        for weights, biases in self.layers[:-1]:
            units = nn.functional.dropout(torch.selu(nn.functional.linear(units, weights, biases)), dropout)
        return nn.functional.linear(units, *self.layers[-1])


class TorchMlp:
    def __init__(self, outline: Outline, settings: Settings, threads: int) -> None:
        self.outline, self.settings = outline, settings
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        torch.manual_seed(0)
        # The first optimiser that is made imports much of PyTorch, which is no part of a fit.
        torch.optim.AdamW([uniform(1.0, 1)], fused=True).step()

    def fit(self, rows: Values, labels: Any) -> None:
        settings, is_binary = self.settings, self.outline.classes == 2
        self.inputs = Inputs(self.outline, rows, settings.waves > 0)
        fixed, lines = self.inputs.encode(rows)
        targets = torch.from_numpy(labels)
        logs = (torch.bincount(targets, minlength=self.outline.classes) / len(rows)).log()
        self.net = Net(settings, self.inputs, fixed.shape[1], lines.shape[1], logs.diff() if is_binary else logs)
        optimiser = torch.optim.AdamW(self.net.groups(), betas=(0.9, 0.95), fused=True)
        loss = nn.functional.binary_cross_entropy_with_logits if is_binary else nn.functional.cross_entropy
        targets = targets[:, None].float() if is_binary else targets
        batches = torch.cat([torch.randperm(len(rows)) for _ in range(settings.epochs)]).split(settings.batch)
        for step, batch in enumerate(batches):
            progress = (step + 0.5) / len(batches)
            rate = settings.learning_rate * (0.5 - 0.5 * math.cos(math.tau * math.log2(1 + progress)))
            fade = 0.5 + 0.5 * math.cos(math.pi * max(2 * progress - 1, 0))
            for group in optimiser.param_groups:
                group["lr"] = rate * group["rate"]
                group["weight_decay"] = settings.weight_decay * fade * group["decay"] / group["rate"]
            optimiser.zero_grad()
            scores = self.net(fixed.index_select(0, batch), lines.index_select(0, batch), settings.dropout * fade)
            torch.autograd.backward(loss(scores, targets[batch]))
            optimiser.step()

    def predict_proba(self, rows: Values) -> Any:
        with torch.inference_mode():
            parts = (part.split(PREDICTED_TOGETHER) for part in self.inputs.encode(rows))
            scores = torch.cat([self.net(fixed, lines, 0.0) for fixed, lines in zip(*parts, strict=True)])
            if self.outline.classes == 2:
                scores = nn.functional.pad(scores, (1, 0))
            return scores.softmax(1).numpy()
