"""Colourings of a group: its homomorphisms onto the integers modulo n."""

import math
from itertools import islice, product

import numpy as np

MOST_COLOURS = 12
TRIED = 2000


def _diagonal(relations: list[list[int]]) -> tuple[list[int], np.ndarray]:
    """Orders d and a basis, such that x = basis @ y obeys the relations exactly when each d[i] y[i] is 0."""
    count = len(relations[0])
    # Column operations act on the basis too, which is stacked below the relations.
    both = np.array([*relations, *np.eye(count, dtype=int).tolist()], dtype=object)
    matrix, basis = both[:-count], both[-count:]
    orders = [0] * count
    for i in range(count):
        while (entries := np.argwhere(matrix[i:, i:] != 0) + i).size:
            row, column = min(entries, key=lambda at: abs(matrix[at[0], at[1]]))
            matrix[[i, row]] = matrix[[row, i]]
            both[:, [i, column]] = both[:, [column, i]]
            matrix[i + 1 :] -= np.outer(matrix[i + 1 :, i] // matrix[i, i], matrix[i])
            both[:, i + 1 :] -= np.outer(both[:, i], matrix[i, i + 1 :] // matrix[i, i])
            if not (matrix[i + 1 :, i].any() or matrix[i, i + 1 :].any()):
                orders[i] = abs(matrix[i, i])
                break
    return orders, basis


def colouring(relations: list[list[int]], colours: int) -> list[int] | None:
    """Each generator's shade, such that all the colours occur and most edges change the colour; None if impossible."""
    orders, basis = _diagonal(relations)
    steps = [colours // math.gcd(order, colours) for order in orders]
    if math.gcd(colours, *steps) > 1:
        return None
    choices = islice(product(*(range(step, colours + 1, step) for step in steps)), TRIED)
    shades = np.array([y for y in choices if math.gcd(colours, *y) == 1]) @ (basis % colours).astype(int).T % colours
    return shades[np.count_nonzero(shades, axis=1).argmax()].tolist()
