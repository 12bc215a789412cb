from searchgrade.pipeline import job
from searchgrade.pipeline.steps import judge_integrity

job.run(snakemake, judge_integrity, snakemake.params.grading)
