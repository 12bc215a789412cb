rule reward_dense:
    input:
        plan.rewards("dense"),


rule restart_and_query:
    """One round: restore the index into a new sandbox, and time one call for each query."""
    input:
        plan.tables("data", "build"),
    output:
        plan.output("round", suffix="-{round}"),
    log:
        plan.log("round", suffix="-{round}"),
    wildcard_constraints:
        task="dense",
        round="[0-9]+",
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
