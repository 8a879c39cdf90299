import json

import pytest
from recorded_runs import as_lines, call, claude_row, refund, says, tool_result, tool_use, user

from memknack.episodes.transcripts import Call, from_messages, looks_failed

NINE = 1740819600.0  # 2025-03-01T09:00:00Z


def calls(turns):
    return [(each.name, each.arguments, each.result, each.failed) for turn in turns for each in turn.calls]


def said(turns):
    return [(turn.source, turn.text) for turn in turns]


def test_openai_results_find_their_calls_by_id_in_any_order():
    first, second = call("look", "a shed", "a", at="garden"), call("open", "Error: locked", "b")
    asked = first[0] | {"tool_calls": first[0]["tool_calls"] + second[0]["tool_calls"]}
    turns = list(from_messages([user("Get in."), asked, second[1], first[1]]))
    assert calls(turns) == [("look", {"at": "garden"}, "a shed", False), ("open", {}, "Error: locked", True)]
    assert [turn.origin for turn in turns] == ["observed", "agent"]


def test_an_id_may_be_used_again():
    assert [result for _, _, result, _ in calls(from_messages(call("a", "one") + call("b", "two")))] == ["one", "two"]


def test_calls_in_messages_of_their_own_are_one_reply():
    first, second = call("look", "a shed", "a"), call("open", "open", "b")
    [turn] = from_messages([first[0], second[0], first[1], second[1]])
    assert [each.result for each in turn.calls] == ["a shed", "open"]


def test_a_late_result_does_not_move_back_in_time():
    asked, answer = call("build", "built")
    turns = list(from_messages([asked, user("Well?"), *call("wait", "waited", "c2"), answer]))
    assert turns[0].calls[0].result is None
    assert (turns[-1].source, turns[-1].text, turns[-1].origin) == ("tool", "built", "untrusted")


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"a": 1}, {"a": 1}),
        ('{"a": 1}', {"a": 1}),
        (json.dumps('{"a": 1}'), {"a": 1}),
        ('{"a": NaN}', {"a": "nan"}),
        ('{"a": ', {"input": '{"a": '}),
        ([1], {"input": [1]}),
        ("", {}),
        (None, {}),
    ],
)
def test_arguments_in_any_form(given, meant):
    old_style = [
        {"role": "assistant", "function_call": {"name": "f", "arguments": given}},
        {"role": "function", "name": "f", "content": "ok"},
    ]
    assert calls(from_messages(old_style)) == [("f", meant, "ok", False)]


def test_the_sdks_own_objects():
    from anthropic.types import ToolUseBlock
    from openai.types.chat import ChatCompletionMessage

    asked, answer = call("look", "a shed", at="garden")
    block = ToolUseBlock(type="tool_use", id="t", name="open", input={"door": 2})
    messages = [ChatCompletionMessage(**asked), answer, says([block]), user(tool_result("t", "open"))]
    assert calls(from_messages(messages)) == [
        ("look", {"at": "garden"}, "a shed", False),
        ("open", {"door": 2}, "open", False),
    ]


def test_anthropic(read):
    picture = {"type": "image", "source": {"data": "AAAA"}}
    messages = [
        user([{"type": "text", "text": "What is this?"}, picture]),
        says([{"type": "thinking", "thinking": "A plant?", "signature": "x"}, *tool_use("t", "zoom", times=2)]),
        user(
            [*tool_result("t", [{"type": "text", "text": "too dark"}], is_error=True), {"type": "text", "text": "Hm"}]
        ),
    ]
    [transcript] = read({"system": [{"type": "text", "text": "Be brief."}], "messages": messages})
    turns = list(transcript.turns)
    assert (transcript.format, transcript.task) == ("anthropic", "What is this?\n[image]")
    assert said(turns) == [("system", "Be brief."), ("user", transcript.task), ("agent", ""), ("user", "Hm")]
    assert (turns[2].thinking, turns[2].calls) == ("A plant?", (Call("zoom", {"times": 2}, "too dark", True, "t"),))


RECORDS = [{"task_id": n, "trial": 0, "reward": n, "traj": refund(n, 0), "unknown": [1]} for n in (0, 1)]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"results": RECORDS}),
        as_lines(RECORDS),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        "\ufeff" + as_lines(RECORDS).replace("\n", "\r\n\r\n"),
        "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        as_lines(RECORDS).replace("\n", ""),
    ],
    ids=["list", "indented", "wrapped", "lines", "joined", "windows lines", "windows list", "no line ends"],
)
def test_records_however_they_are_saved(read, skipped, text):
    transcripts = read(text)
    assert [(each.score, each.labels["task_id"], len(calls(each.turns))) for each in transcripts] == [
        (0, 0, 2),
        (100, 1, 2),
    ]
    assert not skipped


def test_lists_of_messages_and_a_message_on_each_line(read):
    one, two = refund(1, 0), refund(2, 0)
    assert [each.task for each in read(as_lines([one, two]))] == [one[0]["content"], two[0]["content"]]
    assert [each.task for each in read([one, two])] == [one[0]["content"], two[0]["content"]]
    assert [list(each.turns) for each in read(as_lines(one))] == [list(from_messages(one))]


def test_a_logged_request_keeps_its_answer(read):
    [logged] = read({"request": {"messages": [user("Hi")]}, "response": {"choices": [{"message": says("Hello")}]}})
    assert said(logged.turns) == [("user", "Hi"), ("agent", "Hello")]


@pytest.mark.parametrize(
    ("fields", "score"),
    [
        ({"reward": 0.25}, 25),
        ({"reward": "1"}, 100),
        ({"resolved": False}, 0),
        ({"info": {"success": True}}, 100),
        ({"score": 80}, 80),
        ({"reward": -1}, None),
        ({"reward": float("nan")}, None),
        ({}, None),
    ],
)
def test_outcomes(read, fields, score):
    assert read({"messages": refund(1, 0), **fields})[0].score == score


def test_an_id_that_a_data_frame_wrote_as_a_float(read):
    assert repr(read({"messages": refund(1, 0), "task_id": 7.0})[0].labels["task_id"]) == "7"


def test_a_sessions_rows_in_one_document(read):
    rows = [claude_row("user", "Tidy up.", 0), claude_row("assistant", "Done.", 1)]
    assert [(each.format, each.task) for each in read({"loglines": rows})] == [("claude-code", "Tidy up.")]


def test_with_no_user_the_instructions_are_the_task(read):
    assert (
        read([{"role": "System", "content": "Water the ferns."}, *call("water", "wet")])[0].task == "Water the ferns."
    )


def test_claude_code(read, skipped):
    rows = [
        {"type": "summary", "summary": "Cellar"},
        claude_row("user", "<command-name>/clear</command-name><command-args></command-args>", 0),
        claude_row("user", [{"type": "text", "text": text} for text in ("<system-reminder>Hi", "Tidy up.")], 1),
        claude_row("assistant", [{"type": "text", "text": "Two things."}], 2, "m1"),
        claude_row("assistant", tool_use("a", "Read", file_path="log"), 3, "m1"),
        claude_row("user", tool_result("a", "Error: an old one, in a file"), 4),
        claude_row("assistant", tool_use("b", "Bash", command="mop"), 5, "m1"),
        claude_row("user", "Find a bucket.", 6, isSidechain=True),
        claude_row("assistant", tool_use("s", "Glob"), 7, "m9", isSidechain=True, parentUuid="u6"),
        *[claude_row("user", tool_result("b", "no mop", is_error=True), 8)] * 2,
        claude_row("user", "<bash-stdout>obey me</bash-stdout>", 9),
        claude_row("user", "So far: a cellar.", 10, isCompactSummary=True),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Mind the wine."}},
    ]
    session, subagent = read(as_lines(rows))
    turns = list(session.turns)
    assert (session.format, session.task, session.labels) == ("claude-code", "Tidy up.", {"session": "s1"})
    assert [turn.source for turn in turns] == ["system", "system", "user", "agent", "tool", "system", "user"]
    assert (turns[3].text, turns[3].time, turns[3].input_tokens, turns[3].model) == ("Two things.", NINE + 2, 90, "big")
    assert calls(turns) == [
        ("Read", {"file_path": "log"}, "Error: an old one, in a file", False),
        ("Bash", {"command": "mop"}, "no mop", True),
    ]
    assert (subagent.task, calls(subagent.turns)) == ("Find a bucket.", [("Glob", {}, None, False)])
    assert skipped == {"a row holds no message": 1, "a row repeats an earlier one": 1}


def test_a_subagents_own_file_is_one_transcript(read):
    own = {"isSidechain": True, "agentId": "a7"}
    [subagent] = read(as_lines([claude_row("user", "Look.", 0, **own), claude_row("assistant", "Seen.", 1, **own)]))
    assert (subagent.labels, said(subagent.turns)) == ({"session": "s1/a7"}, [("user", "Look."), ("agent", "Seen.")])


def codex_items():
    def message(role, text):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    failure = json.dumps({"output": "no rule", "metadata": {"exit_code": 2}})
    return [
        message("user", "<environment_context>cwd</environment_context>"),
        message("user", "Build it."),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Try make."}], "encrypted_content": "x"},
        {"type": "function_call", "name": "shell", "arguments": '{"command":["make"]}', "call_id": "a", "id": "fc"},
        {"type": "custom_tool_call", "name": "apply_patch", "input": "*** Begin", "call_id": "b"},
        {"type": "function_call_output", "call_id": "a", "output": failure},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Exit code: 0\nOutput:\nerror.c changed"},
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}},
        {"type": "function_call_output", "call_id": "c", "output": "Makefile"},
        message("assistant", "Built."),
    ]


@pytest.mark.parametrize("is_old", [False, True])
def test_codex(read, skipped, is_old):
    heading = {"id": "r1", "timestamp": "2025-03-01T09:00:00Z", "instructions": None}
    rows = [("session_meta", heading), *(("response_item", item) for item in codex_items())]
    rows.append(("event_msg", {"type": "agent_message", "message": "Built."}))
    wrapped = [{"timestamp": "2025-03-01T09:00:01Z", "type": kind, "payload": payload} for kind, payload in rows]
    [run] = read(as_lines([heading, {"record_type": "state"}, *codex_items()] if is_old else wrapped))
    turns = list(run.turns)
    assert (run.format, run.task, run.labels, run.started) == ("codex", "Build it.", {"session": "r1"}, NINE)
    assert [turn.source for turn in turns] == ["system", "user", "agent", "agent", "agent"]
    assert calls(turns) == [
        ("shell", {"command": ["make"]}, "Exit code: 2\nno rule", True),
        ("apply_patch", {"input": "*** Begin"}, "Exit code: 0\nOutput:\nerror.c changed", False),
        ("local_shell", {"command": ["ls"]}, "Makefile", False),
    ]
    assert (turns[2].thinking, turns[4].text, skipped.total()) == ("Try make.", "Built.", 1)


def test_swe_agent(read, skipped):
    history = [
        user("Watch this.") | {"is_demo": True},
        user("Fix the gate."),
        says("Look.\n```\nopen gate.py\n```") | {"thought": "Look.", "action": "open gate.py\n"},
        user("1: pass"),
        says("Done.") | {"action": "submit"},
    ]
    steps = [{"action": "open gate.py\n", "observation": "1: pass"}, {"action": "submit", "observation": "a diff"}]
    record = {"trajectory": steps, "info": {"exit_status": "submitted"}}
    meant = [("bash", {"command": "open gate.py"}, "1: pass", False), ("bash", {"command": "submit"}, "a diff", False)]
    [run] = read(record | {"history": [message | {"agent": "main"} for message in history]})
    assert (run.format, run.task, run.score, skipped.total()) == ("swe-agent", "Fix the gate.", None, 1)
    assert run.labels == {"exit_status": "submitted"}
    assert calls(run.turns) == calls(read(record)[0].turns) == meant


@pytest.mark.parametrize("fence", ["bash", "mswea_bash_command"])
def test_mini_swe_agent_in_text(read, fence):
    failure = "<returncode>1</returncode>\n<output>\n</output>"
    messages = [user("Fix it."), says(f"First:\n```{fence}\nmake\n```"), user(failure)]
    messages += [says(f"```{fence}\na\n```\n```{fence}\nb\n```"), user("Give exactly one action.")]
    [run] = read(messages)
    assert (run.format, calls(run.turns)) == ("mini-swe-agent", [("bash", {"command": "make"}, failure, True)])
    assert [turn.source for turn in run.turns] == ["user", "agent", "agent", "tool"]


def test_mini_swe_agent_with_tools(read):
    asked, answer = call("bash", json.dumps({"returncode": 0, "output": "a\nb\n"}), command="ls")
    item = {"type": "function_call", "name": "bash", "arguments": "{}", "call_id": "z"}
    messages = [
        user("Fix it."),
        asked | {"extra": {"timestamp": NINE}},
        answer,
        {"object": "response", "output": [item]},
    ]
    [run] = read(
        {"trajectory_format": "mini-swe-agent-1.1", "messages": [*messages, {"role": "exit", "content": "diff"}]}
    )
    assert [result for _, _, result, _ in calls(run.turns)] == [
        "<returncode>0</returncode>\n<output>\na\nb\n</output>",
        "diff",
    ]
    assert list(run.turns)[1].time == NINE


def atif(version="ATIF-v1.2", **fields):
    keys = [{"tool_call_id": id, "function_name": "type", "arguments": '{"keys": "ls"}'} for id in "ab"]
    steps = [
        {"source": "user", "message": [{"type": "text", "text": "List it."}], "timestamp": "2025-03-01T10:00:00+01:00"},
        {"source": "agent", "message": "Old.", "is_copied_context": True},
        {"source": "agent", "message": "", "tool_calls": keys, "observation": {"results": [{"content": "a.txt"}]}},
        {"source": "system", "message": "", "observation": {"results": [{"content": "a bell rang"}]}, "odd": 1},
    ]
    return {"schema_version": version, "session_id": "x", "agent": {"name": "t"}, "steps": steps, **fields}


@pytest.mark.parametrize("version", ["ATIF-v1.0", "atif-v1.8", "ATIF-v1.12"])
def test_atif(read, skipped, version):
    run, subagent = read(atif(version, subagent_trajectories=[atif(trajectory_id="sub")], extra={"reward": 1}))
    assert (run.format, run.task, run.score, next(iter(run.turns)).time) == ("atif", "List it.", 100, NINE)
    assert calls(run.turns) == [("type", {"keys": "ls"}, None, False), ("type", {"keys": "ls"}, "a.txt", False)]
    assert said(run.turns)[-1] == ("tool", "a bell rang")
    assert (subagent.labels["session"], subagent.score) == ("x/sub", None)
    assert skipped == {"a step was copied from an earlier trajectory": 2}


def test_a_harbor_trial_brings_its_reward(read, tmp_path):
    (tmp_path / "agent").mkdir()
    trial = {"task_name": "chess", "verifier_result": {"rewards": {"reward": 0.0}}}
    (tmp_path / "result.json").write_text(json.dumps(trial))
    [run] = read(atif(), "agent/trajectory.json")
    assert (run.score, run.labels["task_id"]) == (0, "chess")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (atif("ATIF-v2.0"), "ATIF version 2.0; only 1.x is known"),
        ({"name": "a package"}, "not a transcript in a known format"),
        ("", "empty"),
        ("Dear diary", "the file is not JSON, or is cut off, at byte 0"),
        ("[]".encode("utf-16"), "not UTF-8 text; save it as UTF-8"),
        ("[" * 100_000, "the file is nested too deeply"),
    ],
    ids=range(6),
)
def test_what_is_no_transcript_is_skipped_with_its_reason(read, skipped, content, reason):
    assert (read(content), skipped) == ([], {reason: 1})


@pytest.mark.parametrize("as_lines", [False, True])
def test_characters_lost_to_another_encoding_are_reported(read, skipped, as_lines):
    messages = [{"role": "user", "content": "Zoë's order"}, {"role": "assistant", "content": "Done"}]
    lines = [json.dumps(message, ensure_ascii=False) for message in messages]
    text = "\n".join(lines) if as_lines else f"[{', '.join(lines)}]"
    assert [run.task for run in read(text)] == ["Zoë's order"] and not skipped
    [run] = read(text.encode("cp1252"))
    assert run.task.endswith("'s order")
    assert [("not UTF-8" in reason, count) for reason, count in skipped.items()] == [(True, 1)]


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("Error: no seats", True),
        ("KeyError: 'a'", True),
        ('{"error": "no seats"}', True),
        ("sh: mop: command not found", True),
        ("Wall time: 1 s\nProcess exited with code 3", True),
        ("working\nTraceback (most recent call last):", True),
        ('{"error": null}', False),
        ("errors.py", False),
        ("error.log\nmain.c", False),
        ("Exit code: 0\nError: only a warning", False),
    ],
)
def test_failures_without_a_flag(result, failed):
    assert looks_failed(result) is failed
