"""The files of a result that users read, and taking them away when they no longer hold."""

import json
import shutil
from pathlib import Path
from typing import Any

from searchgrade.digests import digest_of

DETAILS = "details.json"
REWARDS = ("reward.json", "reward.txt")
TABLES = ("builds.parquet", "calls.parquet", "rankings.parquet", "metrics.parquet")
LOGS = "logs"
CALIBRATION = "calibration.json"
LEADERBOARD = ("leaderboard.html", "leaderboard.csv", "leaderboard.parquet")


def read_details(folder: Path) -> dict[str, Any] | None:
    try:
        details = json.loads((folder / DETAILS).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return details if isinstance(details, dict) else None


def is_current(folder: Path, key: str) -> bool:
    details = read_details(folder) or {}
    if details.get("digests", {}).get("result") != key:
        return False
    wanted = reward_files(details["reward"])
    present = {name: (folder / name).read_bytes() for name in REWARDS if (folder / name).exists()}
    return present == wanted and all((folder / name).exists() for name in TABLES)


def reward_files(reward: float | None) -> dict[str, bytes]:
    if reward is None:
        return {}
    return {
        "reward.txt": f"{reward!r}\n".encode(),
        "reward.json": f"{json.dumps({'reward': reward})}\n".encode(),
    }


def retract(folder: Path) -> None:
    for name in (*REWARDS, DETAILS, *TABLES):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / LOGS, ignore_errors=True)


def set_aside(folder: Path, sources: dict[str, str]) -> Path | None:
    """If the result here came from other folders of the same names, keep a copy of it, and say where."""
    earlier = (read_details(folder) or {}).get("sources", sources)
    if earlier == sources:
        return None
    copy = folder.with_name(f"{folder.name}.{digest_of(earlier)[:8]}")
    retract(copy)
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    return copy
