"""A scan needs no index. Only note where the corpus is, because run.sh is not told."""

import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser()
for name in ("vectors", "metadata", "config", "index-dir"):
    parser.add_argument(f"--{name}", type=Path, required=True)
options = parser.parse_args()

options.index_dir.mkdir(parents=True, exist_ok=True)
paths = {"vectors": str(options.vectors.absolute()), "metadata": str(options.metadata.absolute())}
(options.index_dir / "corpus.json").write_text(json.dumps(paths))
