from searchgrade.pipeline import job
from searchgrade.pipeline.steps import build_index

job.run(snakemake, build_index, snakemake.params.grading)
