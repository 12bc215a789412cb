"""`searchgrade task`: a folder with all that an author needs to solve a task, and nothing hidden."""

import os
import shlex
from pathlib import Path

from searchgrade.handout.folder import Handout, instances, new_folder
from searchgrade.handout.for_harbor import write_harbor_task
from searchgrade.harbor import VERIFIER
from searchgrade.settings.loading import from_words, merged, read_settings
from searchgrade.settings.task import absolute
from searchgrade.store import bundle


def main(task: str, folder: Path, harbor: bool, config: list[str], configfile: Path | None) -> int:
    os.umask(0o022)  # as in a worker, since the sandbox's user has to read the data that is made here
    settings, folder = merged(read_settings(bundle.CONFIG), from_words(config, configfile)), absolute(folder)
    gradings = instances(task, settings)
    with new_folder(folder) as draft:
        for grading in gradings:
            own = (
                draft / f"{task}-{grading.place.folder.parent.name}" if grading.settings.instances else draft
            )
            own.mkdir(exist_ok=True)
            if harbor:
                write_harbor_task(Handout.of(grading), own)
            else:
                Handout.of(grading).write(own)
    if harbor:
        command = ["harbor", "run", "--path", str(folder), "--agent", "oracle", "--verifier", VERIFIER]
        print(f"Wrote {folder}. Try it with:\n  HARBOR_TELEMETRY=0 {shlex.join(command)}")
    elif gradings[0].settings.instances:
        print(f"Wrote a folder for each seed into {folder}. Grade each one's app with its own seed.")
    else:
        command = [
            "searchgrade",
            "grade",
            task,
            str(folder / "app"),
            *(["--config", *config] if config else []),
        ]
        command += [f"--configfile={configfile}"] if configfile else []
        print(f"Wrote {folder}. Grade the work on its instruction.md with:\n  {shlex.join(command)}")
    return 0
