from searchgrade.pipeline import job
from searchgrade.report.leaderboard import write_leaderboard

job.run(snakemake, write_leaderboard, snakemake.params.results)
