rule build_index:
    """Run build.sh under the limits, and freeze its index."""
    input:
        unpack(steps.inputs("build")),
    output:
        directory(steps.folder("build")),
    log:
        steps.log("build"),
    threads: steps.timed_threads
    resources:
        gpu=steps.gpus,
        mem_mb=steps.memory_mb,
        slurm_extra="--exclusive",
    run:
        steps.execute("build", wildcards, input, log)


rule metrics:
    """Compute the quality of each answer."""
    input:
        unpack(steps.inputs("metrics")),
    output:
        steps.files("metrics"),
    log:
        steps.log("metrics"),
    localrule: True
    run:
        steps.execute("metrics", wildcards, input, log)


rule judge_integrity:
    """Read the verdict file, or ask the judge."""
    input:
        unpack(steps.inputs("judge")),
    output:
        steps.files("judge"),
    log:
        steps.log("judge"),
    localrule: True
    run:
        steps.execute("judge", wildcards, input, log)


rule score:
    """Apply the gates and the formula."""
    input:
        unpack(steps.inputs("score")),
    output:
        steps.files("score"),
    log:
        steps.log("score"),
    localrule: True
    run:
        steps.execute("score", wildcards, input, log)


rule reward:
    """Publish the result under the submission's name."""
    input:
        unpack(steps.inputs("publish")),
    output:
        steps.beside_details,
        report(
            steps.files("publish")[0],
            category="{task}",
            labels={"dataset": "{dataset}", "submission": "{submission}"},
        ),
    log:
        steps.log("publish"),
    localrule: True
    run:
        steps.execute("publish", wildcards, input, log)
