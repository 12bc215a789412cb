rule leaderboard:
    """Rank every result in the results folder, after grading what this run asks for."""
    input:
        steps.leaderboard_inputs,
    output:
        report(steps.results / "leaderboard.html", category="leaderboard"),
        steps.results / "leaderboard.csv",
        steps.results / "leaderboard.parquet",
    log:
        steps.results / ".steps" / "leaderboard.log",
    localrule: True
    run:
        steps.write_leaderboard(log)


rule calibrate:
    input:
        steps.calibrations,


rule calibrate_task:
    """Regenerate the baseline twice, and say how steady the reward of `tuned` is."""
    input:
        steps.result_of_tuned,
    output:
        report(steps.results / "{task}/{dataset}/calibration.json", category="calibration"),
    log:
        steps.results / "{task}/{dataset}/.steps/calibration.log",
    threads: workflow.cores
    resources:
        gpu=steps.gpus,
        mem_mb=steps.memory_mb,
        slurm_extra="--exclusive",
    run:
        steps.calibrate(wildcards, log)
