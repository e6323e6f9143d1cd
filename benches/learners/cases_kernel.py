"""The SVM, nearest neighbours, naive Bayes and QDA against scikit-learn, on the same encoding and settings.

Where our SVM turns to landmarks, so does the peer: its exact solver would take minutes there. Neither side's SVM
or neighbours can use all of the million rows.
"""

from collections.abc import Iterator
from typing import Any

from case import Case, Estimator, Peer
from datasets import MILLION, Outline
from inputs import dense_pipeline

C = 2.0
NEIGHBOURS = 25
SHRINKAGE = 0.1
COMPONENTS = 48
EXACT_ROWS = 6144
LANDMARKS = 384
WIDEST_QDA = 512


def unit_variance() -> Any:
    """Scales all columns alike to a total variance of 1, which gives `gamma` our meaning."""
    from sklearn.base import BaseEstimator, TransformerMixin

    class UnitVariance(TransformerMixin, BaseEstimator):  # type: ignore[misc]
        def fit(self, rows: Any, _labels: Any = None) -> Any:
            self.scale_ = float(rows.var(axis=0).sum()) ** -0.5
            return self

        def transform(self, rows: Any) -> Any:
            return rows * self.scale_

    return UnitVariance()


def svm_case(outline: Outline) -> Case:
    def exact(_threads: int) -> Estimator:
        from sklearn.svm import SVC

        return dense_pipeline(outline, unit_variance(), SVC(C=C, gamma=1.0, probability=True, random_state=0))

    def landmarks(_threads: int) -> Estimator:
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.kernel_approximation import Nystroem
        from sklearn.model_selection import ShuffleSplit
        from sklearn.svm import LinearSVC

        # LinearSVC's squared hinge has no factor of a half.
        machine = CalibratedClassifierCV(LinearSVC(C=C / 2), cv=ShuffleSplit(1, test_size=0.2, random_state=0))
        features = Nystroem(gamma=1.0, n_components=LANDMARKS, random_state=0)
        return dense_pipeline(outline, unit_variance(), features, machine)

    peer = Peer("scikit-learn", exact) if outline.rows <= EXACT_ROWS else Peer("scikit-learn Nyström", landmarks)
    return Case("svm", {"kernel": "rbf", "c": C, "gamma": 1.0, "landmarks": LANDMARKS}, [peer])


def cases(outline: Outline) -> Iterator[Case]:
    components = COMPONENTS if len(outline.levels) > WIDEST_QDA else 0

    def neighbours(threads: int) -> Estimator:
        from sklearn.neighbors import KNeighborsClassifier

        return dense_pipeline(outline, KNeighborsClassifier(NEIGHBOURS, weights="distance", n_jobs=threads))

    def naive_bayes(_threads: int) -> Estimator:
        from sklearn.naive_bayes import GaussianNB

        return dense_pipeline(outline, GaussianNB(), scale=False)

    def qda(_threads: int) -> Estimator:
        from sklearn.decomposition import PCA
        from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

        narrowing = [PCA(components, random_state=0)] if components else []
        return dense_pipeline(outline, *narrowing, QuadraticDiscriminantAnalysis(reg_param=SHRINKAGE))

    if outline.name != MILLION:
        yield svm_case(outline)
        voting = {"neighbours": NEIGHBOURS, "distance_power": 1, "relevance": 0, "calibrated": False}
        yield Case("knn", voting, [Peer("scikit-learn", neighbours)])
    yield Case("naive_bayes", {}, [Peer("scikit-learn", naive_bayes)])
    yield Case("qda", {"pooling": 0, "shrinkage": SHRINKAGE, "components": components}, [Peer("scikit-learn", qda)])
