"""The integrity gate: a verdict from a file, or from a model behind an OpenAI-compatible endpoint."""
