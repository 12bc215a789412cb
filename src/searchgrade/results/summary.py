"""A result as the few lines that end a run."""

import json
import shlex
from pathlib import Path
from typing import Any

from searchgrade.errors import printable
from searchgrade.results.figures import settings_text, shown
from searchgrade.results.published import CALIBRATED_SETTINGS, read_details


def figure(details: dict[str, Any], name: str) -> str:
    """Return one of a result's metrics in its unit, and marked if it is only a bound."""
    return f"{details.get('bounds', {}).get(name, '')} {shown(name, details['metrics'].get(name))}".strip()


def log_lines(call: dict[str, Any]) -> list[str]:
    """Return the ends of what a failed call wrote, each beneath its stream's name."""
    return [
        line
        for name in ("stdout", "stderr")
        if call.get(name)
        for line in (f"{name}:", *call[name].splitlines())
    ]


def remarks(details: dict[str, Any]) -> list[str]:
    """Return what a reader must know before quoting the reward."""
    dataset, changed = details["dataset"], details["changed_settings"]
    missing = dict.fromkeys(
        cause for limits in details["limits"].values() for cause in (limits or {}).get("unenforced", ())
    )
    lines = [f"Unenforced: {cause}" for cause in missing]
    if dataset["split"] == "public":
        lines.append("This is a public score: the submission could read the labels.")
    lines += details.get("notes", ())
    if reduced := details.get("reduced_by_host"):
        less = (
            f"{name} {shown(name, has)} of {shown(name, details['settings'][name])}"
            for name, has in reduced.items()
        )
        lines.append(f"This host has less to give than the settings ask for: {', '.join(less)}.")
    if changed := {name: value for name, value in changed.items() if name not in (reduced or ())}:
        lines.append(f"Changed settings: {settings_text(changed)}")
    if details.get("slots", 1) > 1:
        lines.append(f"It was timed in one of {details['slots']} slots.")
    if bounds := details.get("bounds"):
        lines.append(f"The reference was cut short, so these are bounds: {', '.join(bounds)}.")
    if 0 < details.get("rounds_timed", 0) < details["settings"]["rounds"]:
        lines.append(f"It stopped after round {details['rounds_timed']}, where its 0 was certain.")
    lines += dataset["notes"] + [f"Disturbed: {note}" for note in details["disturbances"]]
    return lines + [f"Timed again: {note}" for note in details.get("retimed", ())]


def replay_command(folder: Path, call: str) -> str:
    return shlex.join(["searchgrade", "replay", str(folder), call])


def summary(folder: Path) -> str:
    details = read_details(folder)
    assert details
    dataset = details["dataset"]
    title = f"{details['task']} / {dataset['name']} / {details['submission']}"
    if details["reward"] is None:
        lines = [f"{title}: UNENFORCED measurements, and no reward"]
    else:
        lines = [
            f"{title}: {'public score, ' if dataset['split'] == 'public' else ''}reward "
            f"{details['reward']:.4f}"
        ]
    if details["reason"]:
        lines.append(f"  rejected ({details['reason']}): {details['message']}")
    elif details.get("loss"):
        lines.append(f"  {details['message']}")
    for gate in details["gates"]:
        name, verdict = gate["name"], "passed" if gate["passed"] else "FAILED"
        needed = f"{gate['comparison']} {shown(name, gate['bound'])}"
        lines.append(f"  gate {name}: {figure(details, name)} {needed}, {verdict}")
    gated = {gate["name"] for gate in details["gates"]}
    lines += [f"  {name}: {figure(details, name)}" for name in details["metrics"] if name not in gated]
    lines.append(f"  integrity: {details['integrity']['verdict']}")
    lines.append(
        f"  data: {dataset['origin']}, {dataset['documents']:,} documents, {dataset['queries']:,} "
        f"{dataset['split']} queries"
    )
    lines += [f"  {remark}" for remark in remarks(details)]
    for call in details["failed_calls"][:1]:
        lines.append(f"  first failed call, {call['name']}: {call['message']}")
        lines += [f"    {line}" for line in log_lines(call)]
        lines.append(f"    repeat it with: {replay_command(folder, call['name'])}")
    return printable("\n".join([*lines, f"  results: {folder}"]))


def calibration_summary(path: Path) -> str:
    report = json.loads(path.read_bytes())
    noise, dataset, yes = report["noise"], report["dataset"], {True: "yes", False: "NO"}
    figures = {
        name: value
        for name, value in report["baseline"]["regenerations"][0].items()
        if not isinstance(value, str)
    }
    lines = [
        f"calibration of {report['task']} / {dataset['name']} ({dataset['origin']} data, "
        f"{dataset['split']} queries)",
        f"  two regenerations of {report['baseline']['name']} agree: {yes[report['regenerations_agree']]}",
        *(
            f"    {name}: {yes[value] if isinstance(value, bool) else shown(name, value)}"
            for name, value in figures.items()
        ),
        f"  the gates can be passed (by tuned): {yes[report['gates_can_be_passed']]}",
        f"  full marks are reached (by tuned): {yes[report['full_marks_reached']]}, with "
        f"{shown('', report['reward_of_tuned'])}",
        "  reward of each round alone: "
        f"{', '.join(shown('', reward) for reward in noise['reward_by_round'])}",
        "  95% bootstrap interval: {:.4f} to {:.4f}".format(*noise["bootstrap_interval"]),
        f"  resamples with no reward: {noise['share_of_resamples_with_no_reward']:.1%}",
    ]
    if steady := report.get("steadiness"):
        lines += [
            "  deviation of a reward near {at_reward:.2f}, with rounds={rounds}: {deviation:.3f}".format_map(
                steady
            ),
            "  rounds that bring it to {wanted_deviation}: {rounds_needed}".format_map(steady),
        ]
    if fitted := report.get("fitted_settings"):
        lines.append(
            f"  settings that fit this data: {', '.join(f'{name}={value}' for name, value in fitted.items())}"
        )
        lines.append(
            f"    use them with: --configfile {shlex.quote(str(path.with_name(CALIBRATED_SETTINGS)))}"
        )
    return printable("\n".join([*lines, f"  report: {path}"]))
