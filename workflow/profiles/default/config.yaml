# searchgrade locks the results folder with a lock that the kernel frees, and redoes unfinished steps, so
# the same command finishes after a crash.
nolock: true
rerun-incomplete: true
# One submission that cannot be measured stops no other.
keep-going: true
# The default scheduler starts a solver for each choice, which costs more than it saves here.
scheduler: greedy
cores: all
quiet: [host]
# Each job hands its work to a worker process, so it needs no Snakemake of its own.
force-use-threads: true
# A step's folder is named after all that it depends on. Other triggers would repeat what `grade` has done.
rerun-triggers: mtime
