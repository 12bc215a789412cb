rule leaderboard:
    """Rank every result in the results folder, after grading what this run asks for."""
    input:
        plan.leaderboard_inputs,
    output:
        report(plan.results / "leaderboard.html", category="leaderboard"),
        plan.results / "leaderboard.csv",
        plan.results / "leaderboard.parquet",
    log:
        plan.results / ".steps" / "leaderboard.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        results=lambda _: plan.results,
    script:
        "../scripts/leaderboard.py"


rule calibrate:
    input:
        plan.calibrations,


rule calibrate_task:
    input:
        lambda wildcards: plan.tuned(wildcards).folder / "details.json",
    output:
        report(plan.results / "{task}/{dataset}/calibration.json", category="calibration"),
    log:
        plan.results / "{task}/{dataset}/.steps/calibration.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores
    resources:
        gpu=plan.gpus,
        mem_mb=plan.memory_mb,
        slurm_extra="--exclusive",
    params:
        grading=plan.tuned,
    script:
        "../scripts/calibrate.py"
