# snakemake --workflow-profile workflow/profiles/slurm reward_sparse
executor: slurm
jobs: 50
# What each large job asks for. The contracts give a build up to 16 CPUs.
cores: 16
latency-wait: 60

# The rules declare memory, the GPU and exclusive nodes: --set-resources would replace any given here.
default-resources:
  runtime: 480
  mem_mb: 4096

# As in the default profile, which this one replaces.
nolock: true
rerun-incomplete: true
keep-going: true
scheduler: greedy
force-use-threads: true
rerun-triggers: mtime
