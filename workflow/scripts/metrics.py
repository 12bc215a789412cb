from searchgrade.pipeline import job
from searchgrade.pipeline.metrics import compute_metrics

job.run(snakemake, compute_metrics, snakemake.params.grading)
