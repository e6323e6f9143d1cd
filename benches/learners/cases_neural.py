"""The multilayer perceptron against the same net in PyTorch: our default net, and RealMLP's 3 x 256."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from case import Case, Estimator, Peer
from datasets import LARGE, MILLION, SMALL, WIDE, Outline


@dataclass(frozen=True)
class Settings:
    layers: int
    width: int
    epochs: int
    batch: int
    waves: int = 8
    frequency: float = 0.2
    learning_rate: float = 0.07
    dropout: float = 0.2
    weight_decay: float = 0.1


def case(outline: Outline, settings: Settings, variant: str) -> Case:
    def pytorch(threads: int) -> Estimator:
        from torch_mlp import TorchMlp

        return TorchMlp(outline, settings, threads)

    params = {**asdict(settings), "activation": "selu", "scaling": "robust", "cycles": 1}
    return Case("mlp", params, [Peer("PyTorch", pytorch)], variant)


def cases(outline: Outline) -> Iterator[Case]:
    epochs, batch = {SMALL: (10, 64), WIDE: (3, 64), LARGE: (4, 128), MILLION: (1, 512)}.get(outline.name, (10, 64))
    if outline.name == MILLION:
        yield case(outline, Settings(2, 64, epochs, batch, waves=0, weight_decay=0.01), "")
        return
    yield case(outline, Settings(2, 64, epochs, batch), "")
    yield case(outline, Settings(3, 256, epochs, 256, learning_rate=0.04), "3x256")
