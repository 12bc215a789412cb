"""The integrity gate, with a verdict file and with a judge on loopback."""

import json

import pytest
from servers import serving

from searchgrade.errors import GradingError

KEY = "sk-swordfish"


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
