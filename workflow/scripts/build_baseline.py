from searchgrade.pipeline import job
from searchgrade.pipeline.steps import build_baseline

job.run(snakemake, build_baseline, snakemake.params.grading)
