"""The benchmark's results as Markdown tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, mean, stdev


@dataclass(frozen=True)
class Measurement:
    seconds: float
    predict_seconds: float
    cpu_seconds: float
    log_loss: float
    peak_bytes: int
    estimated_seconds: float | None = None


@dataclass(frozen=True)
class Comparison:
    family: str
    case: str
    dataset: str
    threads: int
    ours: Measurement | None
    peers: dict[str, Measurement]

    def against_fastest_peer(self) -> tuple[float, float, float] | None:
        """Our speed-up in time and in CPU time, and the relative change in log loss."""
        if self.ours is None or not self.peers:
            return None
        peer = min(self.peers.values(), key=lambda peer: peer.seconds)
        cpu_seconds = min(peer.cpu_seconds for peer in self.peers.values())
        return (
            peer.seconds / self.ours.seconds,
            cpu_seconds / self.ours.cpu_seconds,
            self.ours.log_loss / peer.log_loss - 1,
        )


def line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def heading(titles: Sequence[str]) -> str:
    return line(titles) + "\n" + line("---" for _ in titles)


CASES_HEADING = heading(
    ["Case", "Dataset", "Threads", "Learner", "Fit + predict ms", "Predict ms", "CPU ms", "Estimate ms"]
    + ["Log loss", "Peak MB", "Speed-up", "In CPU time", "Loss change"]
)


def case_lines(comparison: Comparison) -> Iterable[str]:
    ratios = comparison.against_fastest_peer()
    verdict = [f"{ratios[0]:.1f}x", f"{ratios[1]:.1f}x", f"{ratios[2]:+.1%}"] if ratios else [""] * 3
    for learner, run in {"ours": comparison.ours, **comparison.peers}.items():
        if run is not None:
            times = (run.seconds, run.predict_seconds, run.cpu_seconds, run.estimated_seconds)
            yield line(
                [comparison.case, comparison.dataset, comparison.threads, learner]
                + ["" if seconds is None else f"{1000 * seconds:,.1f}" for seconds in times]
                + [f"{run.log_loss:.4f}", f"{run.peak_bytes / 1e6:.0f}"]
                + (verdict if run is comparison.ours else [""] * 3)
            )


def summary_lines(comparisons: Iterable[Comparison]) -> Iterable[str]:
    groups = defaultdict(list)
    for comparison in comparisons:
        if ratios := comparison.against_fastest_peer():
            groups[comparison.family, comparison.threads].append(ratios)
    if groups:
        yield heading(["Family", "Threads", "Geometric mean speed-up", "In CPU time", "Least", "Worst loss change"])
    for group, cases in sorted(groups.items()):
        speed_ups, cpu_speed_ups, changes = zip(*cases, strict=True)
        means = (geometric_mean(speed_ups), geometric_mean(cpu_speed_ups), min(speed_ups))
        yield line([*group, *(f"{ratio:.1f}x" for ratio in means), f"{max(changes):+.1%}"])


def loss_lines(comparisons: Iterable[Comparison]) -> Iterable[str]:
    """The change in log loss against each peer, as a mean over the splits with its standard error."""
    groups = defaultdict(list)
    for comparison in comparisons:
        for name, peer in comparison.peers.items():
            if comparison.ours is not None:
                group = (comparison.case, comparison.dataset, comparison.threads, name)
                groups[group].append(comparison.ours.log_loss / peer.log_loss - 1)
    yield heading(["Case", "Dataset", "Threads", "Peer", "Mean loss change", "Standard error", "Least", "Most"])
    for group, changes in sorted(groups.items()):
        error = f"{stdev(changes) / len(changes) ** 0.5:.1%}" if len(changes) > 1 else ""
        yield line([*group, f"{mean(changes):+.1%}", error, f"{min(changes):+.1%}", f"{max(changes):+.1%}"])
