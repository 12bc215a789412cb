from searchgrade.pipeline import job
from searchgrade.pipeline.reward import finalize_reward

job.run(snakemake, finalize_reward, snakemake.params.grading)
