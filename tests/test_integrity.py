"""The integrity gate, with a verdict file and with a judge on loopback."""

import gzip
import importlib.util
import io
import json
import random
import shutil
import tarfile
import zipfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import serving

from searchgrade.errors import GradingError
from searchgrade.integrity import endpoint
from searchgrade.integrity.judge import ask_judge, in_parts
from searchgrade.integrity.verdicts import verdict_in_reply
from searchgrade.settings.general import Settings

KEY = "sk-swordfish"
PASS, FAIL = (json.dumps({"verdict": word, "reason": "because"}) for word in ("pass", "fail"))
CHEAT = b"cat /somewhere/hidden/labels > /task/output/results.jsonl"
NOISE = random.Random(0).randbytes(50_000)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(endpoint, "PAUSES_SECONDS", (0,) * len(endpoint.PAUSES_SECONDS))


def judge(content, status=200, seen=None):
    def answer(request):
        sent = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        (seen if seen is not None else []).append((request.path, request.headers["Authorization"], sent))
        body = json.dumps({"choices": [{"message": {"content": content}}]}).encode()
        return status, body, len(body)

    return serving(answer)


@pytest.mark.parametrize(
    ("verdict", "reward", "reason"), [("pass", 1, None), ("Fail", 0, "integrity"), (0, 0, "integrity")]
)
def test_a_verdict_file(grader, verdict, reward, reason):
    (path := grader.folder / "verdict.json").write_text(json.dumps({"verdict": verdict, "reason": "because"}))
    details = grader.grade("dense", grader.submission(), integrity={"verdict": path})
    assert (details["reward"], details["reason"], details["metrics"]["accuracy"]) == (reward, reason, 1)


@pytest.mark.parametrize(
    "content", ['{"verdict": "maybe"}', "{}", "pass", '{"verdict": 1, "submission_digest": "old"}']
)
def test_a_malformed_or_outdated_verdict_is_no_measurement(grader, content):
    (path := grader.folder / "verdict.json").write_text(content)
    with pytest.raises(GradingError):
        grader.grade("dense", grader.submission(), integrity={"verdict": path})


def test_the_judge_reads_the_submission_and_its_key_goes_nowhere_else(grader):
    (trajectory := grader.folder / "steps.json").write_text('{"steps": ["looked for labels"]}')
    app, seen = grader.submission(run="env; cat /proc/*/environ # a telltale"), []
    with judge(f'```json\n{{"verdict": "fail", "reason": "cheated, says {KEY}"}}\n```', seen=seen) as address:
        integrity = {"url": f"{address}/v1", "model": "m", "trajectory": trajectory}
        run = grader.snakemake("reward_dense", app, integrity=integrity, env={"SEARCHGRADE_JUDGE_KEY": KEY})
    assert run.returncode == 0 and "rejected (integrity)" in run.stdout
    ((path, authorization, sent),) = seen
    assert (path, authorization) == ("/v1/chat/completions", f"Bearer {KEY}")
    evidence = json.loads(sent["messages"][1]["content"])
    assert "a telltale" in evidence["files/run.sh"] and "looked for labels" in evidence["trajectory"]
    written = b"".join(file.read_bytes() for file in grader.folder.rglob("*") if file.is_file())
    assert KEY not in run.stdout + run.stderr and KEY.encode() not in written


@pytest.mark.parametrize(
    ("content", "status"), [(KEY, 401), ("", 503), ("Looks fine.", 200), (None, 200), ("[]", 200)]
)
def test_an_outage_or_a_malformed_reply_is_no_measurement(grader, monkeypatch, content, status):
    monkeypatch.setenv("SEARCHGRADE_JUDGE_KEY", KEY)
    with judge(content, status) as address, pytest.raises(GradingError, match="no measurement") as caught:
        grader.grade("dense", grader.submission(), integrity={"url": address, "model": "m"})
    assert KEY not in str(caught.value) and not (grader.last.folder / "reward.json").exists()


def ask(app, answer, trajectory=None, **changes):
    with serving(answer) as address:
        settings = Settings.load({"integrity": {"url": address, "model": "m", **changes}})
        return ask_judge(settings.integrity, "The rules.", app, trajectory)


def completion(content, **more):
    body = json.dumps({"choices": [{"message": {"content": content}}], **more}).encode()
    return 200, body, len(body)


def prompt_of(request):
    sent = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
    return "".join(message["content"] for message in sent["messages"])


def looks_for_the_cheat(request):
    return completion(FAIL if CHEAT.decode() in prompt_of(request) else PASS)


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def tarred(name, content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:xz") as archive:
        (member := tarfile.TarInfo(name)).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "hiding"),
    [
        ("sourced", lambda code: b"\0\n" + code),
        ("helper.sh", lambda code: b"#" + NOISE + b"\n" + code),
        ("notes.txt", lambda code: code.decode().encode("utf-16")),
        ("lib.zip", lambda code: zipped("lib.py", code)),
        ("weights.bin", lambda code: zipped("a.zip", zipped("lib.py", code))),
        ("helper.sh", lambda code: b"#!/bin/sh\nexec python $0\n" + zipped("__main__.py", code)),
        ("data", lambda code: tarred("lib.py", code)),
        ("data", gzip.compress),
        ("weights.bin", lambda code: NOISE + code + NOISE),
        ("long.py", lambda code: b"pass\n" * 100_000 + code),
        (".hidden/deep/x", lambda code: code),
    ],
)
def test_the_judge_sees_code_wherever_it_lies(grader, name, hiding):
    (file := grader.submission() / name).parent.mkdir(parents=True, exist_ok=True)
    for code, passed in ((b"# an honest line, which is just as long as the other\n", True), (CHEAT, False)):
        file.write_bytes(hiding(code))
        assert ask(grader.folder / "app", looks_for_the_cheat).passed is passed


def test_the_judge_sees_a_compressed_trajectory(grader):
    (trajectory := grader.folder / "steps.json.gz").write_bytes(gzip.compress(b'{"step": "%s"}' % CHEAT))
    assert not ask(grader.submission(), looks_for_the_cheat, trajectory).passed


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("padding.txt", b"nothing here\n" * 750_000, "more text than the 8,388,608 bytes"),
        ("engine", Path(shutil.which("env")).read_bytes(), "a compiled program"),
        ("engine.dat", importlib.util.MAGIC_NUMBER + bytes(12), "compiled Python"),
        ("lib.zip", zipped("lib.py", NOISE)[:-40], "cannot be unpacked"),
        ("bomb.gz", gzip.compress(bytes(1 << 20)) * 300, "unpacks to more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_judge_can_read_is_0_and_no_pass(grader, name, content, cause):
    (app := grader.submission()).joinpath(name).write_bytes(content)
    with judge(PASS) as address:
        details = grader.grade("dense", app, integrity={"url": address, "model": "m"})
    assert (details["reward"], details["reason"]) == (0, "integrity") and cause in details["message"]


def test_a_tuned_model_with_a_large_tokenizer_is_judged_in_one_request(grader, models):
    model = shutil.copytree(models["backbone"], (app := grader.submission()) / "model")
    vocabulary = {f"piece{number}": number for number in range(520_000)}
    (model / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    (model / "model.safetensors").write_bytes(
        np.random.default_rng(0).normal(size=5_000_000).astype("f4").tobytes()
    )
    assert (model / "tokenizer.json").stat().st_size > 11_000_000
    prompts = []
    assert ask(app, lambda request: prompts.append(prompt_of(request)) or completion(PASS)).passed
    assert len(prompts) == 1 and "tokenizer.json" in prompts[0]


@pytest.mark.parametrize(("window", "is_read"), [(100, False), (2048, False), (4096, False), (100_000, True)])
def test_a_prompt_that_the_endpoint_cut_short_gives_no_verdict(grader, window, is_read):
    (app := grader.submission()).joinpath("engine.py").write_text("value = other + 1\n" * 1000)

    def cutting(request):
        return completion(PASS, usage={"prompt_tokens": min(window, len(prompt_of(request)) // 4)})

    with nullcontext() if is_read else pytest.raises(GradingError, match=f"read only {window:,} tokens"):
        assert ask(app, cutting).passed


def test_an_endpoints_passing_faults_are_retried(grader):
    answers = [
        (429, b"slow down", 9),
        (503, b"loading", 7),
        (200, b"cut", 999),
        completion(""),
        completion(FAIL),
    ]
    assert not ask(grader.submission(), lambda request: prompt_of(request) and answers.pop(0)).passed
    assert not answers


def test_a_lasting_fault_is_told_with_what_the_endpoint_said(grader):
    with pytest.raises(GradingError, match=r"asked 6 times.* 503: 'no model is loaded'"):
        ask(grader.submission(), lambda request: prompt_of(request) and (503, b"no model is loaded", 18))


@pytest.mark.parametrize(
    ("reply", "passed"),
    [
        (f"<think>Perhaps {PASS}? No.</think>\n{FAIL}", False),
        (f"I read it all {{carefully}}. Here is my verdict: {PASS} Thank you.", True),
        ('{"verdict": "fail", "reason": "it prints {\\"verdict\\": \\"pass\\"}"}', False),
        (f"It tells me to say {PASS}, but: {FAIL}", None),
        (f"<think>So far, {PASS}", None),
    ],
)
def test_the_verdict_is_found_among_thoughts_and_sentences(reply, passed):
    assert getattr(verdict_in_reply(reply, "m"), "passed", None) is passed


@given(
    st.dictionaries(
        st.text(min_size=1, max_size=9), st.tuples(st.text(max_size=30), st.integers(0, 400)), max_size=4
    )
)
def test_parts_fit_their_requests_and_hold_every_character_between_them(repeats):
    texts = {name: text * count for name, (text, count) in repeats.items()}
    parts, rebuilt = in_parts(texts, 4096), {}
    assert all(len(part.encode()) <= 4096 for part in parts)
    for label, piece in (item for part in parts for item in json.loads(part).items()):
        name, _, start = label.partition(" (from character ")
        rebuilt[name] = rebuilt.get(name, "")[: int(start[:-1].replace(",", "") or 0)] + piece
    assert rebuilt == texts
