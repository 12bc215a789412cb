from searchgrade.pipeline import job
from searchgrade.pipeline.steps import freeze_submission

job.run(snakemake, freeze_submission, snakemake.params.grading)
