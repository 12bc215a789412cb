"""The leaderboard as one HTML page that loads nothing and runs no script."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import jinja2

from searchgrade.report import charts, uncertainty
from searchgrade.report.means import Mean
from searchgrade.report.standing import Standing
from searchgrade.results import summary


def render(
    boards: Mapping[str, Sequence[Standing]], means: Mapping[str, Sequence[Mean]], unread: Sequence[str]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("searchgrade.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, summary=summary, shown=summary.shown)
    made = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    return environment.get_template("leaderboard.html").render(
        boards=boards, means=means, unread=unread, made=made, resamples=uncertainty.RESAMPLES
    )
