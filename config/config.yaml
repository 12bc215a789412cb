# Your settings. Whatever is left out has the value in defaults.yaml; README.md explains each one.
submission: tuned
dataset: demo
