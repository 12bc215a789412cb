from searchgrade.pipeline import job
from searchgrade.pipeline.steps import verify_assets

job.run(snakemake, verify_assets, snakemake.params.grading)
