"""95% intervals. These take arrays, and know nothing of models."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

_Z = float(stats.norm.ppf(0.975))
_RESAMPLES = 2000
FEWEST_CLUSTERS = 6
_MOST_CLUSTERS = 1000  # Beyond that they are merged, which loses next to nothing.


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def wilson(share: float, count: float, *, quantile: float = _Z) -> Estimate:
    """Wilson's (1927) score interval, which has a width at 0 and 1 too."""
    weight = quantile**2 / count
    centre = (share + weight / 2) / (1 + weight)
    half = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Estimate(share, max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half)))


def mean_of_shares(shares: ArrayLike, counts: ArrayLike) -> Estimate:
    """The unweighted mean of independent proportions: Wilson's interval at its effective size.

    It covers the sampling of items within these groups, and not the choice of the groups.
    """
    p, n = np.ravel(shares).astype(float), np.ravel(counts).astype(float)
    groups, mean = len(p), float(p.mean())
    if groups == 1 or mean in (0, 1):
        return wilson(mean, groups**2 / float((1 / n).sum()))
    # Two successes and two failures, shared among the groups (Price and Bonett 2004), so that a
    # small group at 0 or 1 has a variance. A lone item takes the variance of the mean.
    smooth = (p * n + 2 / groups) / (n + 4 / groups)
    terms = np.where(n > 1, smooth * (1 - smooth) / np.maximum(n - 1, 1), mean * (1 - mean))
    return wilson(mean, mean * (1 - mean) * groups**2 / float(terms.sum()))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Of two independent shares, from their own intervals (Newcombe 1998)."""
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)


def paired_difference(wins: int, losses: int, count: int) -> Estimate:
    """Of two shares of the same items, which differ on wins + losses (Bonett and Price 2012)."""
    up, down = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
    half = _Z * np.sqrt((up + down - (up - down) ** 2) / (count + 2))
    return Estimate(
        (wins - losses) / count, max(-1.0, up - down - half), min(1.0, up - down + half)
    )


def clustered_share(
    values: NDArray[np.float64], clusters: NDArray[np.intp], *, mutual: bool = False
) -> Estimate:
    """The mean of `values` in [0, 1], where those of one cluster are not independent.

    Wilson's interval at the effective sample size, with a t quantile for the number of clusters,
    after Korn and Graubard (1998). One cluster says nothing of the next, and gives [0, 1].

    Clusters are `mutual` if each was judged by a probe of the others. A chance likeness of two
    then counts for both, which can double the variance.
    """
    mean, errors = float(values.mean()), _cluster_errors(values, clusters)
    if (count := len(errors)) < 2:
        return Estimate(mean, 0.0, 1.0)
    variance = float(errors @ errors) * (1 + mutual)
    effective = min(len(values), mean * (1 - mean) / variance) if variance > 1e-18 else count
    return wilson(mean, effective, quantile=_t(0.975, count - 1))


def clustered_mean(values: NDArray[np.float64], clusters: NDArray[np.intp]) -> Estimate:
    """As `clustered_share`, for values of any size: a t interval, of two clusters or more."""
    mean, errors = float(values.mean()), _cluster_errors(values, clusters)
    half = _t(0.975, len(errors) - 1) * float(np.linalg.norm(errors))
    return Estimate(mean, mean - half, mean + half)


def clustered_change(changes: NDArray[np.float64], clusters: NDArray[np.intp]) -> Estimate:
    """Of a share, from each item's -1, 0 or 1. The wider of the paired and the clustered interval,
    since the first takes items for independent, and the second has no width where none changes.
    """
    paired = paired_difference(int((changes > 0).sum()), int((changes < 0).sum()), len(changes))
    value, low, high = clustered_mean(changes, clusters)
    return Estimate(value, max(-1.0, min(low, paired.low)), min(1.0, max(high, paired.high)))


def clearly_ahead(margins: NDArray[np.float64], clusters: NDArray[np.intp]) -> NDArray[np.bool_]:
    """The cells at which a 95% lower bound on the mean margin over every rival is above zero.

    `margins` has axes (rival, cell, item). The bound holds for all cells at once. It is that of a
    wild bootstrap, which flips the signs of whole clusters and takes the largest studentised mean,
    of each cell's closest rival. Normal theory will not do: under a direction of no meaning, a
    paradigm tends to be all right or all wrong, and a few can agree by chance.

    Held-out clusters train each other's probes, which makes the bootstrap's 95% nearer 90%. So it
    must reach 99%, or for six clusters all that it can; five are too few.
    """
    members = np.unique(clusters, return_inverse=True)[1] % _MOST_CLUSTERS
    totals = np.apply_along_axis(lambda items: np.bincount(members, weights=items), 2, margins)
    totals /= np.maximum(np.linalg.norm(totals, axis=2, keepdims=True), 1e-9)
    closest = totals[totals.sum(axis=2).argmin(axis=0), np.arange(totals.shape[1])]
    largest = (_signs(closest.shape[1]) @ closest.T).max(axis=1)
    as_large = largest[:, np.newaxis] >= closest.sum(axis=1) - 1e-9
    level = max(0.01, 0.5 ** closest.shape[1]) if closest.shape[1] >= FEWEST_CLUSTERS else -1
    return np.asarray(as_large.mean(axis=0) <= level)


@lru_cache(maxsize=4)
def _signs(count: int) -> NDArray[np.float64]:
    """Every pattern, if there are few."""
    if 2**count <= 2 * _RESAMPLES:
        return np.array(list(product([-1.0, 1.0], repeat=count)))
    return np.random.default_rng(0).choice([-1.0, 1.0], (2 * _RESAMPLES, count))


def _cluster_errors(values: NDArray[np.float64], clusters: NDArray[np.intp]) -> NDArray[np.float64]:
    """One for each cluster. Their squares sum to the variance of the mean."""
    totals = np.bincount(clusters, weights=values - values.mean())[np.bincount(clusters) > 0]
    errors: NDArray[np.float64] = totals * np.sqrt(len(totals) / max(1, len(totals) - 1))
    return errors / len(values)


@lru_cache(maxsize=1024)
def _t(level: float, freedom: int) -> float:
    return float(stats.t.ppf(level, freedom))


def resampled_means(values: NDArray[np.float64], clusters: ArrayLike) -> NDArray[np.float64]:
    """Bootstrap means of each column, with axes (resample, column). Clusters are drawn whole."""
    members = np.unique(np.asarray(clusters), return_inverse=True)[1]
    weights = _resampling_weights(int(members.max()) + 1)[:, members]
    means: NDArray[np.float64] = weights @ values / weights.sum(axis=1, keepdims=True)
    return means


@lru_cache(maxsize=8)
def _resampling_weights(count: int) -> NDArray[np.float64]:
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return draws / count
