# What dataset=official changes in defaults.yaml.
starter_must_pass: false
