"""An environment and an agent for the real Harbor, which imports them. Bubblewrap stands in for Docker."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from harbor.agents.nop import NopAgent
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")


class Bubblewrap(BaseEnvironment):
    """The host's programs, with what the Dockerfile copies. Its FROM and RUN lines are not followed."""

    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        self.steps = [line.split() for line in (self.environment_dir / "Dockerfile").read_text().splitlines()]

    def on_host(self, path):
        return self.root / str(path).lstrip("/")

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp(prefix="container-"))
        for folder in ("tmp", "etc", "logs/agent", "logs/verifier", "logs/artifacts"):
            self.on_host(folder).mkdir(parents=True)
        self.on_host("etc/hostname").write_text("container\n")
        for instruction, *words in self.steps:
            if instruction == "COPY":
                source = self.environment_dir / words[0]
                await (self.upload_dir if source.is_dir() else self.upload_file)(source, words[1])
            elif instruction == "WORKDIR":
                self.on_host(words[0]).mkdir(parents=True)

    async def stop(self, delete):
        shutil.rmtree(self.root, ignore_errors=True)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self.on_host(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self.on_host(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self.on_host(source_path), target_path, follow_symlinks=False)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self.on_host(source_dir), target_dir, symlinks=True, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        mounts = [word for path in SYSTEM for word in ("--ro-bind-try", path, path)]
        process = await asyncio.create_subprocess_exec(
            *(shutil.which("bwrap"), "--bind", self.root, "/", *mounts, "--dev", "/dev", "--proc", "/proc"),
            *("--unshare-all", "--die-with-parent", "--chdir", cwd or "/", "bash", "-c", command),
            env={"PATH": "/usr/bin:/bin"} | (env or {}),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        stdout, stderr = await process.communicate()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)


class Scripted(NopAgent):
    """Runs the shell command that is the last line of its instruction. After `vanish`, the container is gone."""

    async def run(self, instruction, environment, context):
        command = instruction.splitlines()[-1]
        if command == "vanish":
            await environment.stop(delete=True)
        else:
            assert (await environment.exec(command)).return_code == 0
