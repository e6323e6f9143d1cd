"""Oblivious boosting against CatBoost, at equal rounds, depth, rate, bins and share of rows.

The last two are CatBoost's defaults. Penalties, leaf steps and the treatment of categories are each side's own.
"""

from collections.abc import Iterator

from case import Case, Estimator, Peer
from datasets import LARGE, MILLION, WIDE, Outline
from inputs import code_frame

DEPTH = 6
ROUNDS_AND_RATE = {WIDE: (100, 0.05), LARGE: (200, 0.1), MILLION: (40, 0.3)}


def cases(outline: Outline) -> Iterator[Case]:
    rounds, rate = ROUNDS_AND_RATE.get(outline.name, (300, 0.03 if outline.rows < 1000 else 0.08))
    yield boosting(outline, rounds, rate)


def boosting(outline: Outline, rounds: int, rate: float) -> Case:
    def catboost(threads: int) -> Estimator:
        from catboost import CatBoostClassifier

        model: Estimator = CatBoostClassifier(
            iterations=rounds,
            depth=DEPTH,
            learning_rate=rate,
            cat_features=outline.categorical,
            thread_count=threads,
            verbose=0,
            allow_writing_files=False,
        )
        return model

    params = {"rounds": rounds, "depth": DEPTH, "learning_rate": rate, "max_bins": 255}
    params["row_fraction"] = 0.8 if outline.classes == 2 else 1.0
    return Case("oblivious_gbdt", params, [Peer("CatBoost", catboost, code_frame)])
