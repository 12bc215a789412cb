"""The candidate and the starter take turns, each as one whole process on its frozen index."""

from searchgrade.harness.batch import BatchProtocol
from searchgrade.harness.output import Contract, Ties
from searchgrade.tasks.sparse.settings import SparseSettings

CONTRACT = Contract(fewest=0, most=100, ties=Ties.ASCENDING_ID, tie_tolerance=1e-12)
PROTOCOL = BatchProtocol[SparseSettings](CONTRACT, ("--index-dir", BatchProtocol.index_dir))
