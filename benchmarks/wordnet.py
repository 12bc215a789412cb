"""Make a BEIR folder of real text from Debian's wordnet-base (Princeton University's WordNet 3.0).

    python benchmarks/wordnet.py FOLDER

The passages are WordNet's 117,659 definitions. A query is an example sentence, and its relevant passage is
the definition that it illustrates.
"""

import argparse
import random
import re
from collections.abc import Iterator
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.formats.writers import write_jsonl

WORDNET = Path("/usr/share/wordnet")
QUERIES = 3_000


def write_beir(folder: Path) -> None:
    if not (WORDNET / "data.noun").is_file():
        raise GradingError(f"WordNet is not in {WORDNET}. Install it: sudo apt-get install wordnet-base")
    senses = list(_senses())
    write_jsonl(folder / "corpus.jsonl", ({"_id": sense, "text": text} for sense, text, _ in senses))
    illustrated = [(sense, examples[0]) for sense, _, examples in senses if examples]
    chosen = random.Random(0).sample(illustrated, QUERIES)
    write_jsonl(folder / "queries.jsonl", ({"_id": f"q-{sense}", "text": text} for sense, text in chosen))
    (folder / "qrels").mkdir(exist_ok=True)
    labels = "".join(f"q-{sense}\t{sense}\t1\n" for sense, _ in chosen)
    (folder / "qrels/test.tsv").write_text(f"query-id\tcorpus-id\tscore\n{labels}")


def _senses() -> Iterator[tuple[str, str, list[str]]]:
    """Each sense's id, its words with their definition, and its example sentences."""
    for part in ("noun", "verb", "adj", "adv"):
        for line in (WORDNET / f"data.{part}").read_text(encoding="utf-8").splitlines():
            if line.startswith(" "):  # the licence
                continue
            head, _, gloss = line.partition(" | ")
            offset, _, _, word_count, *fields = head.split()
            # Each word is followed by a number, and an adjective may end in a marker such as "(p)".
            words = [word.split("(")[0].replace("_", " ") for word in fields[: 2 * int(word_count, 16) : 2]]
            definition = gloss.partition('"')[0].rstrip("; ")
            yield f"{part}-{offset}", f"{', '.join(words)}: {definition}", re.findall(r'"([^"]+)"', gloss)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_beir(parser.parse_args().folder)
