# searchgrade locks the results folder with a lock that the kernel frees, and redoes unfinished steps, so
# the same command finishes after a crash.
nolock: true
rerun-incomplete: true
# One submission that cannot be measured stops no other.
keep-going: true
# The default scheduler starts a solver for each choice, which costs more than it saves here.
scheduler: greedy
cores: all
quiet: [reason, host]
