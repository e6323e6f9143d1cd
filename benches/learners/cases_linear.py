"""Logistic regression and the averaged perceptron against scikit-learn, at equal penalties on equal columns."""

from collections.abc import Iterator

import numpy as np

from case import Case, Estimator, Peer
from datasets import MILLION, Outline
from inputs import dense_pipeline

PENALTY = 2.0
ITERATIONS = 200
EPOCHS = 5
ALPHA = 1e-5
MAX_LEVELS = 64
HELD_ROWS = 1500


def inner_splits(rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The perceptron's own rule: three folds on a small table, one held-out part on a larger one."""
    folds = max(rows // HELD_ROWS, 3)
    parts = np.random.default_rng(0).permutation(rows) % folds
    return [(np.flatnonzero(parts != fold), np.flatnonzero(parts == fold)) for fold in range(3 if folds == 3 else 1)]


def cases(outline: Outline) -> Iterator[Case]:
    def logistic(solver: str, l1_ratio: float) -> Peer:
        def build(_threads: int) -> Estimator:
            from sklearn.linear_model import LogisticRegression

            # liblinear alone penalises the intercept, unless its column is made large.
            model = LogisticRegression(
                C=1 / PENALTY, l1_ratio=l1_ratio, solver=solver, max_iter=ITERATIONS, intercept_scaling=30
            )
            return dense_pipeline(outline, model, max_levels=MAX_LEVELS)

        return Peer(f"scikit-learn {solver}", build)

    def perceptron(_threads: int) -> Estimator:
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.linear_model import SGDClassifier

        model = SGDClassifier(
            "perceptron",
            alpha=ALPHA,
            learning_rate="constant",
            eta0=1.0,
            average=True,
            max_iter=EPOCHS,
            tol=None,
            random_state=0,
        )
        calibrated = CalibratedClassifierCV(model, cv=inner_splits(outline.rows))
        return dense_pipeline(outline, calibrated, max_levels=MAX_LEVELS)

    ridge = {"penalty": PENALTY, "iterations": ITERATIONS}
    yield Case("logistic", ridge, [logistic("lbfgs", 0.0)])
    if outline.classes == 2 and outline.name != MILLION:
        yield Case("logistic", {**ridge, "l1_ratio": 1.0}, [logistic("liblinear", 1.0)], variant="lasso")
    yield Case("perceptron", {"epochs": EPOCHS, "margin": 0.0, "penalty": ALPHA}, [Peer("scikit-learn", perceptron)])
