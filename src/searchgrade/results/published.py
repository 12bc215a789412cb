"""The files of a result that users read. Their folder comes and goes by one rename, so it is whole."""

import json
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.formats import tables

DETAILS = "details.json"
REWARDS = ("reward.json", "reward.txt")
TABLES = ("builds.parquet", "calls.parquet", "rankings.parquet", "metrics.parquet")
FEEDBACK = "feedback.txt"
LOGS = "logs"
STEPS = ".steps"
OWN_STEPS = f"{STEPS}/of"
"""Beside the results, which come and go as whole folders, this has a folder of steps for each."""
REPLAY = "replay.json"
CALIBRATION = "calibration.json"
CALIBRATED_SETTINGS = "calibrated.yaml"
LEADERBOARD = ("leaderboard.html", "leaderboard.csv", "leaderboard.parquet")


def read_details(folder: Path) -> dict[str, Any] | None:
    try:
        details = json.loads((folder / DETAILS).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError, RecursionError:
        return None
    return details if isinstance(details, dict) else None


def require_whole(folder: Path, details: dict[str, Any]) -> None:
    """Raise GradingError, with the file's name, unless the tables open and the reward files agree."""
    for name in TABLES:
        if not (folder / name).is_file():
            raise GradingError(f"{folder / name} is missing.")
        tables.open_table(folder / name)
    present = {name: (folder / name).read_bytes() for name in REWARDS if (folder / name).exists()}
    if present != reward_files(details.get("reward")):
        raise GradingError(f"The reward files in {folder} do not agree with its {DETAILS}.")


def is_current(folder: Path, key: str) -> bool:
    """Say whether the folder holds a whole result with this key."""
    details = read_details(folder) or {}
    if details.get("digests", {}).get("result") != key or not (folder / FEEDBACK).is_file():
        return False
    try:
        require_whole(folder, details)
    except GradingError:
        return False
    return True


def reward_files(reward: float | None) -> dict[str, bytes]:
    if reward is None:
        return {}
    return {
        "reward.txt": f"{reward!r}\n".encode(),
        "reward.json": f"{json.dumps({'reward': reward})}\n".encode(),
    }
