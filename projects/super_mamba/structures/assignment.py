"""Pairing the items of two sets one to one, where each could go with only a few of the others."""

import numpy as np
from numpy import ndarray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

MOST_PAIRS_AT_ONCE = 300  # more are first divided into groups that share no item


def _solved(rows: ndarray, columns: ndarray, gains: ndarray) -> ndarray:
    rows, columns = (np.unique(items, return_inverse=True)[1] for items in (rows, columns))
    pairs = np.full((rows.max() + 1, columns.max() + 1), -1)
    pairs[rows, columns] = np.arange(len(gains))
    chosen = pairs[linear_sum_assignment(np.append(gains, 0)[pairs], maximize=True)]
    return chosen[chosen >= 0]


def best_pairs(rows: ndarray, columns: ndarray, gains: ndarray) -> ndarray:
    """Give the indices of the pairs with the highest total gain, of which no two share a row or a column.

    Each pair is listed once, and its gain is above 0.
    """
    is_alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    contested = np.flatnonzero(~is_alone)
    groups = [contested] if len(contested) else []
    if len(contested) > MOST_PAIRS_AT_ONCE:
        nodes = rows[contested], columns[contested] + rows.max() + 1
        size = nodes[1].max() + 1
        components = connected_components(coo_array((gains[contested], nodes), (size, size)), False)[1][nodes[0]]
        order = np.argsort(components, kind="stable")
        groups = np.split(contested[order], np.flatnonzero(np.diff(components[order])) + 1)
    return np.concatenate([np.flatnonzero(is_alone), *(x[_solved(rows[x], columns[x], gains[x])] for x in groups)])
