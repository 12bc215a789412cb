rule reward_alignment:
    input:
        plan.rewards("alignment"),


use rule build_starter as fit_ridge_baseline with:
    wildcard_constraints:
        task="alignment",
    resources:
        gpu=plan.gpus,
        mem_mb=plan.memory_mb,
        slurm_extra="--exclusive",


use rule time_against_starter as time_against_teacher with:
    wildcard_constraints:
        task="alignment",
    resources:
        gpu=plan.gpus,
        mem_mb=plan.memory_mb,
        slurm_extra="--exclusive",
