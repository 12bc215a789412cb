"""A download from the hub that survives its passing faults, and resumes in a later run.

huggingface_hub's own starts again from nothing in each new process, and gives up on a server's error.
"""

import time
from pathlib import Path

from searchgrade.terminal import progress_bar, tell

PAUSES_SECONDS = (1, 2, 4, 8, 16, 32)
"""Between attempts that gain nothing. One that does gain starts the list again."""
_LONGEST_PAUSE_SECONDS = 600
_SILENCE_SECONDS = 120
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


def download(url: str, partial: Path, size: int) -> None:
    """Complete a file, or raise ConnectionError with the cause."""
    import requests
    from huggingface_hub import is_offline_mode

    if is_offline_mode():
        raise ConnectionError("HF_HUB_OFFLINE is set.")
    partial.touch()
    most_bytes, pauses = partial.stat().st_size, iter(PAUSES_SECONDS)
    while True:
        try:
            return _append_rest(url, partial, size)
        except requests.RequestException as error:
            if partial.stat().st_size > most_bytes:
                most_bytes, pauses = partial.stat().st_size, iter(PAUSES_SECONDS)
            answer, pause = error.response, next(pauses, None)
            if pause is None or (answer is not None and answer.status_code not in _PASSING_STATUSES):
                raise ConnectionError(str(error)) from error
            asked = "" if answer is None else answer.headers.get("Retry-After", "")
            pause = min(int(asked), _LONGEST_PAUSE_SECONDS) if asked.isdecimal() else pause
            tell(f"{partial.stem}: {type(error).__name__}. Trying again in {pause} s.")
            time.sleep(pause)


def _append_rest(url: str, partial: Path, size: int) -> None:
    import requests
    from huggingface_hub.utils import build_hf_headers

    with partial.open("ab") as file:
        if file.tell() >= size:
            return
        headers = build_hf_headers() | {"Range": f"bytes={file.tell()}-", "Accept-Encoding": "identity"}
        with requests.get(url, headers=headers, stream=True, timeout=_SILENCE_SECONDS) as response:
            response.raise_for_status()
            if response.status_code != requests.codes.partial_content:
                file.truncate(file.seek(0))
            with progress_bar(
                desc=partial.stem, total=size, initial=file.tell(), unit="B", unit_scale=True
            ) as progress:
                for chunk in response.iter_content(1 << 16):
                    progress.update(file.write(chunk))
                    if file.tell() > size:
                        return
