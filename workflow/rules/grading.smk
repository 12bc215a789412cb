rule build_index:
    """Run build.sh under the limits, and freeze its index."""
    input:
        plan.tables("data", "freeze"),
    output:
        plan.output("build"),
    log:
        plan.log("build"),
    conda:
        ENVIRONMENT
    threads: workflow.cores
    resources:
        gpu=plan.gpus,
        mem_mb=plan.memory_mb,
        slurm_extra="--exclusive",
    params:
        grading=plan.grading,
    script:
        "../scripts/build_index.py"


rule metrics:
    input:
        plan.tables("data", "calls"),
    output:
        plan.output("metrics"),
    log:
        plan.log("metrics"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        grading=plan.grading,
    script:
        "../scripts/metrics.py"


rule judge_integrity:
    input:
        plan.tables("freeze"),
    output:
        plan.output("judge"),
    log:
        plan.log("judge"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        grading=plan.grading,
    script:
        "../scripts/judge_integrity.py"


rule reward:
    """Apply the gates and the formula, and publish the result."""
    input:
        plan.tables("data", "baseline", "freeze", "build", "calls", "metrics", "judge"),
    output:
        plan.beside_details,
        report(
            plan.result("details.json"),
            category="{task}",
            labels={"dataset": "{dataset}", "submission": "{submission}"},
        ),
    log:
        plan.reward_log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        grading=plan.grading,
        key=lambda wildcards: plan.grading(wildcards).keys["reward"],
    script:
        "../scripts/reward.py"
