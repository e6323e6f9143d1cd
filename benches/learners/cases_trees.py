"""Leaf-wise boosting against LightGBM and XGBoost, and the other tree families against scikit-learn.

Boosting runs at LightGBM's defaults on every side. scikit-learn's trees have no category splits, so they read a
category's level numbers: that is far faster for them than one-hot columns.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from case import Case, Estimator, Peer
from datasets import LARGE, MILLION, WIDE, Outline, Values
from inputs import category_frame

LEAVES = 31
RATE = 0.1
UNLIMITED_DEPTH = 1000


def cases(outline: Outline) -> Iterator[Case]:
    yield boosting(20 if outline.name == MILLION else 100)
    if outline.name == MILLION:
        return
    trees = 40 if outline.name in (LARGE, WIDE) else 100
    forest = {"trees": trees, "max_depth": UNLIMITED_DEPTH, "min_leaf_rows": 1, "feature_power": 0.5, "row_share": 1}
    yield scikit("random_forest", forest | {"bootstrap": True}, "RandomForestClassifier", {"n_estimators": trees})
    yield scikit("extra_trees", forest | {"bootstrap": False}, "ExtraTreesClassifier", {"n_estimators": trees})
    tree = {"max_depth": 12, "min_leaf_rows": 5, "feature_power": 1}
    yield scikit("decision_tree", tree, "DecisionTreeClassifier", {"max_depth": 12, "min_samples_leaf": 5})
    stumps = {"rounds": 50, "learning_rate": 1, "max_depth": 1, "min_leaf_rows": 1, "feature_power": 1}
    yield scikit("adaboost", stumps, "AdaBoostClassifier", {"n_estimators": 50, "learning_rate": 1.0})


def boosting(rounds: int) -> Case:
    def lightgbm(threads: int) -> Estimator:
        from lightgbm import LGBMClassifier

        model: Estimator = LGBMClassifier(
            n_estimators=rounds, num_leaves=LEAVES, learning_rate=RATE, n_jobs=threads, verbose=-1
        )
        return model

    def xgboost(threads: int) -> Estimator:
        from xgboost import XGBClassifier

        # It has no least number of rows for a leaf, so it keeps its own least hessian and L2 penalty.
        model: Estimator = XGBClassifier(
            n_estimators=rounds,
            max_leaves=LEAVES,
            max_depth=0,
            grow_policy="lossguide",
            learning_rate=RATE,
            enable_categorical=True,
            n_jobs=threads,
        )
        return model

    params = {
        "rounds": rounds,
        "learning_rate": RATE,
        "leaves": LEAVES,
        "max_depth": UNLIMITED_DEPTH,
        "min_leaf_rows": 20,
        "l1": 0,
        "l2": 0,
        "row_share": 1,
        "feature_share": 1,
        "random_thresholds": False,
        "max_bins": 255,
        "one_hot_levels": 3,
        "min_group_rows": 100,
        "category_smoothing": 10,
        "category_l2": 10,
    }
    return Case("gbdt", params, [Peer("LightGBM", lightgbm, category_frame), Peer("XGBoost", xgboost, category_frame)])


def scikit(family: str, params: Mapping[str, object], name: str, settings: Mapping[str, object]) -> Case:
    def build(threads: int) -> Estimator:
        from sklearn import ensemble, tree

        estimator = getattr(tree if family == "decision_tree" else ensemble, name)(random_state=0, **settings)
        if "n_jobs" in estimator.get_params():
            estimator.set_params(n_jobs=threads)
        model: Estimator = estimator
        return model

    def load(values: Values, _outline: Outline) -> Values:
        """scikit-learn's AdaBoost refuses gaps, and its trees are fastest without them."""
        return np.nan_to_num(values, nan=-1e9)

    return Case(family, params, [Peer("scikit-learn", build, load)])
