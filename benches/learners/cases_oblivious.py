"""Oblivious boosting against CatBoost, at equal rounds, depth and rate. All else is each side's default."""

from collections.abc import Iterator

from case import Case, Estimator, Peer
from datasets import LARGE, MILLION, WIDE, Outline
from inputs import code_frame

DEPTH = 6
ROUNDS_AND_RATE = {WIDE: (100, 0.05), LARGE: (200, 0.1), MILLION: (40, 0.3)}


def cases(outline: Outline) -> Iterator[Case]:
    rounds, rate = ROUNDS_AND_RATE.get(outline.name, (300, 0.03 if outline.rows < 1000 else 0.08))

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

    params = {"rounds": rounds, "depth": DEPTH, "learning_rate": rate}
    yield Case("oblivious_gbdt", params, [Peer("CatBoost", catboost, code_frame)])
