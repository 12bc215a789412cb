rule reward_sparse:
    input:
        plan.rewards("sparse"),


rule build_starter:
    """The starter's index, shared by all submissions."""
    input:
        plan.tables("data"),
    output:
        plan.output("baseline", shared=True),
    log:
        plan.log("baseline", shared=True),
    wildcard_constraints:
        task="sparse",
    conda:
        ENVIRONMENT
    threads: workflow.cores
    resources:
        mem_mb=plan.memory_mb,
        slurm_extra="--exclusive",
    params:
        grading=plan.grading,
    script:
        "../scripts/build_baseline.py"


rule time_against_starter:
    """All rounds are one job, so that the times that are compared come from one node."""
    input:
        plan.tables("data", "baseline", "build"),
    output:
        plan.output("rounds"),
    log:
        plan.log("rounds"),
    wildcard_constraints:
        task="sparse",
    conda:
        ENVIRONMENT
    threads: workflow.cores
    resources:
        mem_mb=plan.memory_mb,
        slurm_extra="--exclusive",
    params:
        grading=plan.grading,
    script:
        "../scripts/query_rounds.py"
