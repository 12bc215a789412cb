# Times as the Search-SWE benchmark does. Use it with --configfile config/benchmark.yaml.
dense:
  page_cache: keep
  rounds: 1
alignment:
  rounds: 1
