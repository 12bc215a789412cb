"""The verifier, which fetches an agent's work from its container and grades it on Harbor's host."""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harbor.environments.base import ServiceOperationsUnsupportedError
from harbor.models.verifier.result import VerifierResult
from harbor.verifier.base import BaseVerifier

from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.harbor import GRADING, work
from searchgrade.store import trees

_FORMAT_VERSION = 1
_ATTEMPTS, _PACK_SECONDS, _CLEAR_SECONDS = 3, 600, 60
_MAX_TRAJECTORY_BYTES = 1 << 30


class Verifier(BaseVerifier):
    """`settings` are laid over the task's own. `grader` names another Python that has searchgrade."""

    def __init__(
        self, *, settings: Mapping[str, Any] | None = None, grader: str = sys.executable, **harbors: Any
    ) -> None:
        super().__init__(**harbors)
        self._settings, self._grader = dict(settings or {}), grader

    async def verify(self) -> VerifierResult:
        """Return the reward, or raise GradingError if there is no measurement, which fails the trial."""
        grading = self._read_grading()
        (own := self.trial_paths.trial_dir.absolute() / "searchgrade").mkdir(0o700)
        try:
            try:
                await self._fetch(grading["app"], own)
            finally:
                await self._stop_agent()
            result = await self._grade(grading, own)
        except Rejection as fault:
            result = {"reward": 0.0, "feedback": f"The reward is 0.\n{fault.message}"}
        rewards = {"reward": result["reward"]}
        for name, text in (("reward.json", json.dumps(rewards)), ("feedback.txt", result["feedback"])):
            with (self.trial_paths.verifier_dir / name).open("x", encoding="utf-8") as file:
                print(text, file=file)
        return VerifierResult(rewards=rewards)

    def _read_grading(self) -> dict[str, Any]:
        file = self.task.paths.task_dir / GRADING
        grading: dict[str, Any] = json.loads(file.read_bytes()) if file.exists() else {}
        if grading.get("format_version") != _FORMAT_VERSION:
            raise GradingError(
                f"{file} is missing or too new. Write the task with: searchgrade task --harbor"
            )
        return grading

    async def _fetch(self, app: str, own: Path) -> None:
        """Unpack the work into `app` in our own folder. Raises Rejection if the agent is to blame."""
        packed, status = f"/tmp/{secrets.token_hex(16)}.tar", None
        for attempt in range(_ATTEMPTS):
            await asyncio.sleep(attempt)
            with tempfile.TemporaryDirectory(dir=own) as scratch:
                try:
                    command = work.packing_command(app, packed)
                    status = (
                        await self.environment.exec(command, "/", None, _PACK_SECONDS, "root")
                    ).return_code
                    if not status:
                        await self.environment.download_file(packed, Path(scratch, "work.tar"))
                except Exception as error:  # the environments' errors share no base class
                    self.logger.warning(f"The work could not be fetched: {error}")
                    continue
                if not status:
                    return await asyncio.to_thread(work.unpack, Path(scratch, "work.tar"), own / "app")
        # An agent can break its own shell, but not this. If it raises, the host is at fault.
        with tempfile.TemporaryDirectory(dir=own) as scratch:
            await self.environment.download_file("/etc/hostname", Path(scratch, "hostname"))
        raise work.fault(status)

    async def _stop_agent(self) -> None:
        """End what the agent left running, which could disturb the clock, and remove any reward it forged."""
        try:
            await self.environment.stop_service("main")
        except ServiceOperationsUnsupportedError:
            await self.environment.stop(delete=False)
        self.trial_paths.verifier_dir.mkdir(exist_ok=True)
        trees.clear(self.trial_paths.verifier_dir, _CLEAR_SECONDS)

    def _settings_of(self, grading: Mapping[str, Any], own: Path) -> dict[str, Any]:
        settings = {"results": str(own / "results"), **grading["settings"]}
        overrides = [self._settings]
        if os.path.lexists(trajectory := self.trial_paths.agent_dir.absolute() / "trajectory.json"):
            if not work.is_plain_file(trajectory, _MAX_TRAJECTORY_BYTES):
                raise Rejection(Reason.INVALID_SUBMISSION, "The trajectory is not a plain file under 1 GiB.")
            overrides.append({"integrity": {"trajectory": str(trajectory)}})
        for name, value in (item for one in overrides for item in one.items()):
            is_section = isinstance(value, dict) and isinstance(settings.get(name), dict)
            settings[name] = settings[name] | value if is_section else value
        return settings

    async def _grade(self, grading: Mapping[str, Any], own: Path) -> dict[str, Any]:
        settings = self._settings_of(grading, own)
        words = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
        command = [self._grader, "-Pm", "searchgrade", "grade", grading["task"], str(own / "app"), "--json"]
        command += [f"--name={self.trial_paths.trial_dir.name}", "--config", *words]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
        try:
            printed, said = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
        if process.returncode:
            raise GradingError(said.decode(errors="replace")[-2000:])
        result: dict[str, Any] = json.loads(printed)
        if result["digests"]["public_data"] != grading["public_data"]:
            raise GradingError("The data is no longer what the agent was given. Write the task again.")
        if result["reward"] is None:
            raise GradingError("With `unenforced` there is no reward.")
        return result
