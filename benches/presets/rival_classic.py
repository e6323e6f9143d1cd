"""The `classic` preset on DEAP, scikit-learn and LightGBM, over the ranges that SETTINGS gives ours.

As in ours, each learner is trained once across the folds, and fitness comes from its cached predictions.
"""

import math
import random
import warnings
from multiprocessing import Pool
from typing import Any

import lightgbm
import numpy as np
from deap import algorithms, base, creator, tools
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from table import Table

POPULATION, GENERATIONS, FOLDS = 32, 10, 5
PLAIN = {"scaling": ["standard"], "components": [0]}
SPACE: dict[str, dict[str, Any]] = {
    "gbdt": {
        "learning_rate": {"min": 0.05, "max": 0.2},
        "leaves": {"min": 4, "max": 16},
        "min_leaf_rows": {"min": 5, "max": 20},
        "l1": {"min": 0.001, "max": 2},
        "l2": {"min": 0.05, "max": 20},
        "row_share": {"min": 0.5, "max": 1},
        "feature_share": {"min": 0.5, "max": 1},
        "max_depth": [32],
        "max_bins": [255],
        "random_thresholds": [False, True],
    },
    "random_forest": {
        "trees": [100],
        "min_leaf_rows": {"min": 1, "max": 8},
        "feature_power": {"min": 0.4, "max": 0.7},
        "row_share": {"min": 0.5, "max": 1},
    },
    "logistic": {"penalty": {"min": 0.05, "max": 30}, "l1_ratio": [0], "scaling": ["standard"], "spline_pieces": [0]},
    "svm": {"kernel": ["rbf"], "c": {"min": 0.2, "max": 50}, "gamma": {"min": 0.05, "max": 3}} | PLAIN,
    "knn": {"neighbours": {"min": 15, "max": 60}, "distance_power": [0, 1]} | PLAIN,
}
EVEN = {("gbdt", "row_share"), ("random_forest", "row_share"), ("random_forest", "feature_power")}
SETTINGS: dict[str, Any] = {
    "preset": "classic",
    "generations": GENERATIONS,
    "patience": None,
    "max_fit_ms": None,
    "learners": list(SPACE),
    "search_space": SPACE,
}

Gene = tuple[str, tuple[tuple[str, Any], ...], tuple[int, ...]]
Predictions = NDArray[np.float64]
shared: dict[str, Table] = {}


def draw_value(family: str, name: str) -> Any:
    values = SPACE[family][name]
    if isinstance(values, list):
        return random.choice(values)
    if (family, name) in EVEN:
        return random.uniform(values["min"], values["max"])
    return math.exp(random.uniform(math.log(values["min"]), math.log(values["max"])))


def draw_gene() -> Gene:
    family, width = random.choice(list(SPACE)), shared["table"].x.shape[1]
    subset = random.sample(range(width), min(width, math.ceil(random.uniform(0.5, 1.5) * width)))
    return family, tuple((name, draw_value(family, name)) for name in SPACE[family]), tuple(subset)


def fit(family: str, p: dict[str, Any], x: Predictions, y: NDArray[np.int64], watch: tuple[Any, Any]) -> Any:
    rows, width = x.shape
    if family == "gbdt":
        rate = p["learning_rate"]
        return lightgbm.LGBMClassifier(
            n_estimators=int(min(max(2.4 * rows ** (1 / 3), 16), 80) / rate),
            learning_rate=rate,
            num_leaves=round(p["leaves"]),
            min_child_samples=round(p["min_leaf_rows"]),
            reg_alpha=p["l1"],
            reg_lambda=p["l2"],
            subsample=p["row_share"],
            subsample_freq=1,
            colsample_bytree=p["feature_share"],
            extra_trees=p["random_thresholds"],
            n_jobs=1,
            verbose=-1,
        ).fit(x, y, eval_set=[watch], callbacks=[lightgbm.early_stopping(10 + int(1 / rate), verbose=False)])
    if family == "random_forest":
        return RandomForestClassifier(
            p["trees"],
            min_samples_leaf=round(p["min_leaf_rows"]),
            max_features=round(width ** p["feature_power"]),
            max_samples=p["row_share"],
        ).fit(x, y)
    if family == "logistic":
        return LogisticRegression(C=1 / p["penalty"], max_iter=200).fit(x, y)
    if family == "svm":
        return SVC(C=p["c"], gamma=p["gamma"] / width, probability=True).fit(x, y)
    weights = "distance" if p["distance_power"] else "uniform"
    return KNeighborsClassifier(round(p["neighbours"]), weights=weights).fit(x, y)


def train(gene: Gene) -> tuple[Predictions, list[Any]]:
    """Out-of-fold probabilities and the fold models."""
    warnings.simplefilter("ignore")
    table, (family, params, subset) = shared["table"], gene
    x, y, models = table.x[:, subset], table.y, []
    predictions = np.zeros((len(y), len(table.classes)))
    for seen, held_out in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(x, y):
        models.append(fit(family, dict(params), x[seen], y[seen], (x[held_out], y[held_out])))
        predictions[held_out] = models[-1].predict_proba(x[held_out])
    return predictions, models


def swap(individual: list[Gene]) -> tuple[list[Gene]]:
    individual[random.randrange(len(individual))] = draw_gene()
    return (individual,)


def run(table: Table, processes: int) -> NDArray[np.int64]:
    """Gives the winner's labels for the test rows."""
    warnings.simplefilter("ignore")
    shared["table"] = table
    creator.create("EnsembleFitness", base.Fitness, weights=(1.0,))
    creator.create("Ensemble", list, fitness=creator.EnsembleFitness)
    toolbox, best = base.Toolbox(), tools.HallOfFame(1)
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", swap)
    population = [creator.Ensemble(draw_gene() for _ in range(random.randint(2, 8))) for _ in range(POPULATION)]
    trained: dict[Gene, tuple[Predictions, list[Any]]] = {}
    with Pool(processes) as pool:
        for generation in range(GENERATIONS + 1):
            if generation:
                population = algorithms.varAnd(tools.selTournament(population, POPULATION, 3), toolbox, 0.5, 0.2)
            new = list({gene for individual in population for gene in individual} - trained.keys())
            trained.update(zip(new, pool.map(train, new, 1)))
            for individual in population:
                if not individual.fitness.valid:
                    labels = np.mean([trained[gene][0] for gene in individual], axis=0).argmax(1)
                    individual.fitness.values = (matthews_corrcoef(table.y, labels),)
            best.update(population)
    votes = [model.predict_proba(table.x_test[:, gene[2]]) for gene in best[0] for model in trained[gene][1]]
    return np.mean(votes, axis=0).argmax(1)
