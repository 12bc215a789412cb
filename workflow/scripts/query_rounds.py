from searchgrade.pipeline import job
from searchgrade.pipeline.steps import query_rounds

job.run(snakemake, query_rounds, snakemake.params.grading, int(snakemake.wildcards.get("round", 0)))
