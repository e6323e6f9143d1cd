"""The `svm` preset on DEAP and scikit-learn: the same bits, ranges, kernel, operators, splits and final.

Each distinct individual is trained once for each split, on a kernel matrix that its folds share.
"""

import random
from multiprocessing import Pool
from typing import Any

import numpy as np
from deap import base, creator, tools
from numpy.typing import NDArray
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.svm import SVC

from table import Table

SETTINGS: dict[str, Any] = {"preset": "svm"}
POPULATION, GENERATIONS, FOLDS, PARENTS, CXPB, MUTPB = 10, 20, 10, 4, 0.95, 0.05
WIDTHS = (8, 8, 2, 8)

Bits = tuple[int, ...]
shared: dict[str, Table] = {}


def decode(bits: Bits) -> tuple[float, float, int, float]:
    """C, gamma, degree and mix, each Gray-coded."""
    table, stream, positions = shared["table"], iter(bits), []
    for width in WIDTHS:
        number = 0
        for _ in range(width):
            number = number << 1 | (number & 1) ^ next(stream)
        positions.append(number / (2**width - 1))
    dearest = 300 if len(table.y) < 2200 else 50
    narrowest = min(max(120 / table.x.shape[1], 3), 24)
    c, gamma, degree, mix = positions
    return 0.2 * (dearest / 0.2) ** c, 0.05 * (narrowest / 0.05) ** gamma, round(2 + 2 * degree), mix


def kernel(bits: Bits, rows: NDArray[np.float64]) -> NDArray[np.float64]:
    x, (_, gamma, degree, mix) = shared["table"].x, decode(bits)
    scale, dots = gamma / x.shape[1], rows @ x.T
    distances = (rows**2).sum(1)[:, None] + (x**2).sum(1) - 2 * dots
    return mix * np.exp(-scale * distances) + (1 - mix) * ((1 + scale * dots) / (1 + gamma)) ** degree


def accuracy(bits: Bits, split: int, repeats: int) -> float:
    table, model = shared["table"], SVC(C=decode(bits)[0], kernel="precomputed")
    folds = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=repeats, random_state=split)
    return float(cross_val_score(model, kernel(bits, table.x), table.y, cv=folds).mean())


def cross_diagonally(group: list[list[int]]) -> None:
    for cut in sorted(random.randint(0, sum(WIDTHS)) for _ in group[1:]):
        tails = [individual[cut:] for individual in group]
        for individual, tail in zip(group, tails[1:] + tails[:1]):
            individual[cut:] = tail


def run(table: Table, processes: int) -> NDArray[np.int64]:
    """Gives the winner's labels for the test rows."""
    shared["table"] = table
    creator.create("SvmFitness", base.Fitness, weights=(1.0,))
    creator.create("BitString", list, fitness=creator.SvmFitness)
    population = [creator.BitString(random.choices((0, 1), k=sum(WIDTHS))) for _ in range(POPULATION)]
    champions: list[Bits] = []
    with Pool(processes) as pool:

        def scores(individuals: set[Bits], split: int, repeats: int) -> dict[Bits, float]:
            return dict(zip(individuals, pool.starmap(accuracy, [(bits, split, repeats) for bits in individuals], 1)))

        for generation in range(GENERATIONS + 1):
            if generation:
                offspring = [creator.BitString(parent) for parent in tools.selTournament(population, POPULATION - 1, 2)]
                for start in range(0, len(offspring), PARENTS):
                    if random.random() < CXPB:
                        cross_diagonally(offspring[start : start + PARENTS])
                for child in offspring:
                    tools.mutFlipBit(child, MUTPB)
                population = tools.selBest(population, 1) + offspring
            scored = scores(set(map(tuple, population)), generation, 1)
            for individual in population:
                individual.fitness.values = (scored[tuple(individual)],)
            champions.append(tuple(tools.selBest(population, 1)[0]))
        final = scores(set(champions), GENERATIONS + 1, 2)
    winner = max(final, key=lambda bits: final[bits])
    model = SVC(C=decode(winner)[0], kernel="precomputed").fit(kernel(winner, table.x), table.y)
    return model.predict(kernel(winner, table.x_test))
