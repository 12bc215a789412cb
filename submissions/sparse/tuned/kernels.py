"""The loops behind SciPy's sparse products, which add up scattered values twice as fast as NumPy does.

Importing scipy.sparse would take a quarter of a search's time, so this loads its compiled part alone. The
loops check no bounds, and a run whose end lies before its start is empty.
"""

from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

import numpy as np

_scipy = find_spec("scipy")
assert _scipy and _scipy.submodule_search_locations, "This engine needs SciPy."
_spec = PathFinder.find_spec("_sparsetools", [f"{_scipy.submodule_search_locations[0]}/sparse"])
assert _spec and _spec.loader, "This version of SciPy has no scipy.sparse._sparsetools."
_loops = module_from_spec(_spec)
_spec.loader.exec_module(_loops)


def scatter(
    edges: np.ndarray, places: np.ndarray, ones: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Adds `weights[i]` to `sums` at each of `places[edges[i]:edges[i + 1]]`. Each place needs a one."""
    _loops.csc_matvec(len(sums), len(edges) - 1, edges, places, ones, weights, sums)


def gather(
    edges: np.ndarray, places: np.ndarray, ones: np.ndarray, values: np.ndarray, sums: np.ndarray
) -> None:
    """Adds to `sums[i]` the `values` at each of `places[edges[i]:edges[i + 1]]`. Each place needs a one."""
    _loops.csr_matvec(len(sums), len(values), edges, places, ones, values, sums)


def mix(edges: np.ndarray, lines: np.ndarray, weights: np.ndarray, table: np.ndarray) -> np.ndarray:
    """For each run of `lines`, the weighted sum of those lines of the table."""
    sums = np.zeros((len(edges) - 1, table.shape[1]), table.dtype)
    _loops.csr_matvecs(len(sums), *table.shape, edges, lines, weights, table.ravel(), sums.ravel())
    return sums
