"""A question to an OpenAI-compatible endpoint: retried after a fault, and checked for a cut prompt."""

import json
import os
import re
import time
from dataclasses import dataclass
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.integrity.verdicts import FORM, Verdict, verdict_in_reply
from searchgrade.settings.general import IntegritySettings

PAUSES_SECONDS = (1, 2, 4, 8, 16)
_LONGEST_PAUSE_SECONDS = 120
_MAX_REPLY_BYTES = 1 << 20
_SMALLEST_WINDOW_TOKENS = 1000
_PROBE_WORDS = 200
_SMALLER_REQUESTS = "Give the model a larger context window, or lower `integrity.request_bytes`."


class _PassingFault(Exception):
    """The same request may succeed later."""

    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.seconds = min(int(retry_after), _LONGEST_PAUSE_SECONDS) if retry_after.isdecimal() else 0


@dataclass(frozen=True)
class Endpoint:
    settings: IntegritySettings

    @property
    def _key(self) -> str:
        return os.environ.get(self.settings.key_variable, "").strip()

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def verdict(self, instructions: str, evidence: str) -> Verdict:
        for pause in PAUSES_SECONDS:
            try:
                return self._verdict(instructions, evidence)
            except _PassingFault as fault:
                time.sleep(max(pause, fault.seconds))
        try:
            return self._verdict(instructions, evidence)
        except _PassingFault as fault:
            raise GradingError(
                f"The judge was asked {len(PAUSES_SECONDS) + 1} times, so there is no measurement. It last "
                f"{fault}. Check `integrity.url`, and run the command again."
            ) from None

    def _verdict(self, instructions: str, evidence: str) -> Verdict:
        reply, read_tokens = self._complete(instructions, evidence)
        if not (verdict := verdict_in_reply(reply, f"the model {self.settings.model}")):
            raise _PassingFault(f"replied {reply[-300:]!r}, and not {FORM}")
        # A fail also needs the instructions, which are the first thing that a server cuts.
        if read_tokens and not self._was_read_whole(instructions, evidence, read_tokens):
            raise GradingError(
                f"The judge read only {read_tokens:,} tokens of a prompt of {len(evidence):,} characters, so "
                f"there is no verdict and no measurement. {_SMALLER_REQUESTS}"
            )
        return verdict

    def _was_read_whole(self, instructions: str, evidence: str, read_tokens: int) -> bool:
        prompt = instructions + evidence
        # A word is hardly ever less than a token, and a byte never more than one.
        if read_tokens < len(re.findall(r"[A-Za-z]{3,}", prompt)) // 2:
            return False
        if not _SMALLEST_WINDOW_TOKENS <= read_tokens < len(prompt.encode()):
            return True
        # In between, only the tokenizer knows. But a full window takes in no more when the prompt grows.
        longer = self._complete(instructions + " more" * _PROBE_WORDS, evidence)[1]
        return longer >= read_tokens + _PROBE_WORDS // 2

    def _complete(self, instructions: str, evidence: str) -> tuple[str, int]:
        """Return the model's reply, and the tokens of the prompt as the endpoint counts them, or 0."""
        body = self._post(
            [{"role": "system", "content": instructions}, {"role": "user", "content": evidence}]
        )
        try:
            answer = json.loads(body)
            content = answer["choices"][0]["message"]["content"] or ""
            parts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
            tokens = int((answer.get("usage") or {}).get("prompt_tokens") or 0)
            return self._without_key("".join(parts)), tokens
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            raise _PassingFault(f"sent {self._without_key(body)[:300]!r}, which is no completion") from None

    def _post(self, messages: list[dict[str, Any]]) -> str:
        import requests

        settings = self.settings
        try:
            with requests.post(
                f"{str(settings.url).rstrip('/').removesuffix('/chat/completions')}/chat/completions",
                json={"model": settings.model, "messages": messages},
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=settings.timeout_seconds,
                allow_redirects=False,
                stream=True,
            ) as response:
                body = response.raw.read(_MAX_REPLY_BYTES, decode_content=True).decode(errors="replace")
        except Exception as error:  # only its kind is told, since its text may quote the key
            raise _PassingFault(f"did not answer ({type(error).__name__})") from None
        if (status := response.status_code) == 200:
            return str(body)
        said = f"answered with HTTP status {status}: {self._without_key(body)[:300]!r}"
        if status in (408, 409, 425, 429) or status >= 500:
            raise _PassingFault(said, response.headers.get("Retry-After", ""))
        settings_fix = f"Check `integrity.url`, `integrity.model` and the key in ${settings.key_variable}."
        raise GradingError(
            f"The judge {said}, so there is no measurement. {settings_fix}"
            + (f" If the prompt is too long: {_SMALLER_REQUESTS}" if status in (400, 413) else "")
        )
