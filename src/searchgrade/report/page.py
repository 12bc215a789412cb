"""The leaderboard as one HTML file, which loads nothing and runs only its own scripts."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path

import jinja2

from searchgrade.report import charts, uncertainty
from searchgrade.report.means import Mean
from searchgrade.report.standing import Standing
from searchgrade.results import figures, summary

_TEMPLATES = Path(__file__).with_name("templates")


def _scripts() -> list[str]:
    """Return Vega and Vega-Lite, each beneath its licence, and ours. Snakemake ships both for its reports."""
    assets = resources.files("snakemake") / "assets" / "data"
    libraries = [
        "/*\n{}*/\n{}".format(
            *((assets / name / file).read_text("utf-8") for file in ("LICENSE", f"{name}.js"))
        )
        for name in ("vega", "vega-lite")
    ]
    return [*libraries, (_TEMPLATES / "charts.js").read_text("utf-8")]


def render(
    boards: Mapping[str, Sequence[Standing]], means: Mapping[str, Sequence[Mean]], unread: Sequence[str]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, summary=summary, shown=figures.shown, label=figures.label)
    environment.filters["settings_text"] = figures.settings_text
    scripts = _scripts()
    return environment.get_template("leaderboard.html").render(
        boards=boards,
        means=means,
        unread=unread,
        made=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        resamples=uncertainty.RESAMPLES,
        scripts=scripts,
        script_digests=[
            base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts
        ],
    )
