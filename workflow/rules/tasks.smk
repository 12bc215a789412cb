for task in steps.tasks:

    rule:
        name:
            f"reward_{task.name}"
        input:
            steps.rewards(task.name),

    if task.baseline:

        rule:
            """Build the baseline's index, which all submissions share."""
            name:
                steps.name(task, "baseline")
            input:
                unpack(steps.inputs("baseline")),
            output:
                directory(steps.folder("baseline")),
            log:
                steps.log("baseline"),
            wildcard_constraints:
                task=task.name,
            threads: workflow.cores
            resources:
                gpu=steps.gpus,
                mem_mb=steps.memory_mb,
                slurm_extra="--exclusive",
            run:
                steps.execute("baseline", wildcards, input, log)

    rule:
        """Time all rounds in one job, so that the times that are compared come from one node."""
        name:
            steps.name(task, "rounds")
        input:
            unpack(steps.inputs("rounds")),
        output:
            steps.files("rounds"),
        log:
            steps.log("rounds"),
        wildcard_constraints:
            task=task.name,
        threads: steps.timed_threads
        resources:
            gpu=steps.gpus,
            mem_mb=steps.memory_mb,
            slurm_extra="--exclusive",
        run:
            steps.execute("rounds", wildcards, input, log)
