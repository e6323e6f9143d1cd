"""The forms in which peers read a table: containers for `Peer.load`, and timed scikit-learn preprocessing."""

from typing import Any

import numpy as np

from case import Estimator
from datasets import Outline, Values


def category_frame(values: Values, outline: Outline) -> Any:
    """A DataFrame whose categories have pandas' category type. With no categories, the array itself."""
    return _frame(values, outline, typed=True)


def code_frame(values: Values, outline: Outline) -> Any:
    """A DataFrame whose categories are whole numbers, with -1 for a gap. With no categories, the array itself."""
    return _frame(values, outline, typed=False)


def _frame(values: Values, outline: Outline, typed: bool) -> Any:
    import pandas as pd

    if not outline.categorical:
        return values
    frame = pd.DataFrame(values)
    for column, levels in enumerate(outline.levels):
        if levels is not None:
            codes = np.nan_to_num(values[:, column], nan=-1).astype(np.int32)
            frame[column] = pd.Categorical.from_codes(codes, range(levels)) if typed else codes
    return frame


def dense_pipeline(outline: Outline, *steps: Any, scale: bool = True, max_levels: int = 32) -> Estimator:
    """`steps` behind the usual preprocessing: numbers imputed and scaled, categories one-hot."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = make_pipeline(SimpleImputer(add_indicator=True), *([StandardScaler(copy=False)] if scale else []))
    if outline.categorical:
        one_hot = OneHotEncoder(
            handle_unknown="ignore", max_categories=max_levels, sparse_output=False, dtype=np.float32
        )
        encoder = make_column_transformer((encoder, outline.numeric), (one_hot, outline.categorical))
    pipeline: Estimator = make_pipeline(encoder, *steps)
    return pipeline
