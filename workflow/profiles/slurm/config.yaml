# snakemake --workflow-profile workflow/profiles/slurm reward_sparse
executor: slurm
jobs: 50
# What each large job asks for. The contracts give a build up to 16 CPUs.
cores: 16
latency-wait: 60

default-resources:
  runtime: 480
  mem_mb: 4096

# The rules themselves declare the memory of timed jobs, and the GPU.
set-resources:
  verify_assets:
    mem_mb: 32768
  build_index: &timed
    slurm_extra: "'--exclusive'"
  build_starter: *timed
  fit_ridge_baseline: *timed
  restart_and_query: *timed
  time_against_starter: *timed
  time_against_teacher: *timed
  calibrate_task: *timed

# As in the default profile, which this one replaces.
nolock: true
rerun-incomplete: true
keep-going: true
scheduler: greedy
