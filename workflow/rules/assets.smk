rule verify_assets:
    """Fetch, generate or import the data, check it, and take its digests."""
    output:
        plan.output("data", shared=True),
    log:
        plan.log("data", shared=True),
    conda:
        ENVIRONMENT
    threads: workflow.cores
    resources:
        gpu=plan.gpus,
        mem_mb=32768,
    params:
        grading=plan.grading,
    script:
        "../scripts/verify_assets.py"


rule freeze_submission:
    """Copy the submission, so that what is graded is what was digested."""
    output:
        plan.output("freeze"),
    log:
        plan.log("freeze"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        grading=plan.grading,
    script:
        "../scripts/freeze_submission.py"
