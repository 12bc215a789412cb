# Times as the Search-SWE benchmark does. Use it with --configfile config/benchmark.yaml.
dense:
  page_cache: keep
  disturbance: keep
  rounds: 1
sparse:
  disturbance: keep
alignment:
  disturbance: keep
  rounds: 1
