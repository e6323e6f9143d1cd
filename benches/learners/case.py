"""What a `cases_*.py` file declares: a function `cases(outline)` that yields a `Case` for each comparison.

Those files import their peers inside `Peer.build`, so that a child process loads only the peer that it measures.
"""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from datasets import Outline, Values


class Estimator(Protocol):
    def fit(self, rows: Any, labels: Any, /) -> Any: ...

    def predict_proba(self, rows: Any, /) -> Any: ...


def raw(values: Values, _outline: Outline) -> Any:
    return values


@dataclass(frozen=True)
class Peer:
    name: str
    build: Callable[[int], Estimator]
    """An unfitted estimator that uses this many threads. Not timed."""
    load: Callable[[Values, Outline], Any] = raw
    """Puts the rows in the container that the peer reads best. Not timed, so it must not learn from them."""


@dataclass(frozen=True)
class Case:
    family: str
    params: Mapping[str, object]
    peers: Sequence[Peer]
    variant: str = ""
    """Tells apart several cases of one family on one dataset."""

    @property
    def name(self) -> str:
        return f"{self.family} {self.variant}".strip()


def all_cases(outline: Outline) -> Iterator[Case]:
    for path in sorted(Path(__file__).parent.glob("cases_*.py")):
        yield from importlib.import_module(path.stem).cases(outline)
