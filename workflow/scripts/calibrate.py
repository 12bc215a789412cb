from searchgrade.pipeline import job
from searchgrade.pipeline.calibrate import calibrate

job.run(snakemake, calibrate, snakemake.params.grading)
