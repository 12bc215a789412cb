rule fetch:
    """Download the data and the models, so that no later rule needs the network."""
    log:
        steps.results / ".steps" / "fetch.log",
    localrule: True
    run:
        steps.fetch()


rule verify_assets:
    """Fetch, generate or import the data, check it, and take its digests."""
    output:
        steps.files("data"),
    log:
        steps.log("data"),
    threads: workflow.cores
    resources:
        gpu=steps.gpus,
        mem_mb=32768,
    run:
        steps.execute("data", wildcards, input, log)


rule freeze_submission:
    """Copy the submission, so that what is graded is what was digested."""
    output:
        directory(steps.folder("freeze")),
    log:
        steps.log("freeze"),
    localrule: True
    run:
        steps.execute("freeze", wildcards, input, log)
