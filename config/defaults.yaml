# The defaults of the general settings. Override them in config.yaml or with --config. Each task has its own
# defaults in src/searchgrade/tasks/<name>/defaults.yaml.
submission: tuned
dataset: demo
results: results
cache: resources
hidden: null
split: hidden
seed: 0
quick: false
slots: 1
secret: null
python: null
cgroup_parent: null
unenforced: false
assets_lock: null
task: null

integrity:
  verdict: null
  trajectory: null
  url: null
  model: null
  key_variable: SEARCHGRADE_JUDGE_KEY
  timeout_seconds: 300
  request_bytes: 100 KiB
