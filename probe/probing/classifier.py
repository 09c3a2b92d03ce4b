"""Fit and judge a probe. Features have axes ((pair side), feature), the good sentence first."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from paradigms.pairs import Pair
from paradigms.regions import unit_spans
from probe.intervals import clustered_share
from probe.probing.splits import Folds, Indices

MEASURES = ["accuracy", "low", "high", "pair_accuracy", "pair_low", "pair_high"]

# In log-odds. Smaller differences are rounding, which can follow the batch and so the length.
_TIE = 1e-4


def evaluate(features: Any, folds: Folds) -> list[float]:
    """`MEASURES` of a standardised logistic regression with C = 0.1, on held-out pairs."""
    odds = np.concatenate([_held_out_odds(features, train, test) for train, test in folds.folds])
    units = folds.units[np.concatenate([test for _, test in folds.folds])]
    good, bad = odds.T
    sentences = (_wins(good) + _wins(-bad)) / 2
    return [*clustered_share(sentences, units), *clustered_share(_wins(good - bad), units)]


def surface_features(pairs: Sequence[Pair]) -> Any:
    """Counts of 1- and 2-grams, of characters in unspaced scripts and of words otherwise."""

    def grams(sentence: str) -> list[str]:
        units = [sentence[start:end] for start, end in unit_spans(sentence)]
        return units + [f"{first} {second}" for first, second in pairwise(units)]

    sentences = (sentence for pair in pairs for sentence in pair.sentences)
    return CountVectorizer(analyzer=grams, dtype=np.float64).fit_transform(sentences)


def permuted(features: NDArray[np.float32], *, seed: int) -> NDArray[np.float32]:
    """Good and bad swapped in a random half of the pairs."""
    count = len(features) // 2
    swapped = np.random.default_rng(seed).permutation(count) < count // 2
    order: Indices = np.arange(2 * count) ^ np.repeat(swapped, 2)
    return features[order]


def _held_out_odds(features: Any, train: Indices, test: Indices) -> NDArray[np.float64]:
    probe = make_pipeline(
        StandardScaler(with_mean=not issparse(features)), LogisticRegression(C=0.1, max_iter=2000)
    )
    probe.fit(features[_sentences(train)].astype(np.float64), np.tile([1, 0], len(train)))
    odds: NDArray[np.float64] = probe.decision_function(features[_sentences(test)].astype(float))
    return odds.reshape(-1, 2)


def _sentences(pairs: Indices) -> Indices:
    return np.column_stack([2 * pairs, 2 * pairs + 1]).ravel()


def _wins(margin: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.select([margin > _TIE, margin < -_TIE], [1.0, 0.0], 0.5)
