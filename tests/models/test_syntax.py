import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack.models import Message, Request, Tool, ToolCall, checked_call, format_call, frame, parse_calls, spell_out

seeded = settings(derandomize=True, deadline=None, max_examples=300)


def tool(name, required=(), **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    return Tool(name, f"Does {name}.", {"type": "object", "properties": properties, "required": list(required)})


TOOLS = (
    tool("read", ["path"], path="string", start="integer"),
    tool("append", ["path", "text"], path="string", text="string"),
    tool("search", ["query"], query="string", limit="integer", exact="boolean"),
    tool("delete", ["path"], path="string", key="string"),
    tool("tag", ["names"], names="array", weight="number", extra="object"),
    tool("act", ["action"], action="string"),
    tool("list"),
    tool("done"),
)
READ = ToolCall("read", {"path": "map.md"})
NORTH = ToolCall("act", {"action": "north"})
DONE = ToolCall("done", {})


def note(text):
    return ToolCall("append", {"path": "a.md", "text": text})


@pytest.mark.parametrize(
    "text",
    [
        'read(path="map.md")',
        'read("map.md")',
        "read('map.md')",
        "read(map.md)",
        "read(path=map.md)",
        "read(path: map.md)",
        "read(`map.md`)",
        "read(\u201cmap.md\u201d)",
        'READ(Path = "map.md");',
        'read ("map.md")',
        'read(\n  path="map.md",\n)',
        'read("map.md", start=None)',
        '\ufeff\r\n\r\nread("map.md")\r\n',
        '```python\nread("map.md")\n```',
        "- `read(map.md)`",
        "1. **read(map.md)**",
        "[read(map.md)]",
        'functions.read("map.md")',
        "read(map.md)  # to see the doors",
        "read(map.md) to see the doors",
        'Let me call read("map.md") to see the doors.',
        "I don't know the way. So I will read(map.md).",
        "Tool: read(map.md)",
        "The way is not known, so I would like to read(map.md).",
        "I did not look yet: read(map.md)",
        "read map.md",
        'read({"path": "map.md"})',
        '{"name": "read", "arguments": {"path": "map.md"}}',
        "{'name': 'read', 'parameters': {'path': 'map.md'},}",
        '{"tool": "read", "path": "map.md"}',
        '<tool_call>\n{"arguments": {"path": "map.md"}, "name": "read"}\n</tool_call>',
        '<tool_call>read("map.md")</tool_call>',
        '[{"type": "function", "function": {"name": "read", "arguments": "{\\"path\\": \\"map.md\\"}"}}]',
        '<think>\ndelete("map.md")\n</think>read(map.md)',
        'delete("map.md")\n</think>\nread(map.md)',
        'read(map.md)\n<result of="read">\ndelete("map.md")\n</result>',
    ],
)
def test_ways_to_write_one_call(text):
    assert parse_calls(text, TOOLS) == (READ,)


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("act north", [NORTH]),
        ("ACTION: north", [NORTH]),
        ("**Action:** north.", [NORTH]),
        ('{"thought": "no walls", "action": "north"}', [NORTH]),
        ("Action: act(north)", [NORTH]),
        ("Action: go north\nact(north)", [NORTH]),
        ("<think>hm</think>act north", [NORTH]),
        ("Action: go to kitchen", [ToolCall("act", {"action": "go to kitchen"})]),
        ("Nothing new.\nDone.", [DONE]),
        ("Nothing new. done()", [DONE]),
        ("read(map.md); act(north), done()", [READ, NORTH, DONE]),
        ("First read(map.md) and then act(north).", [READ, NORTH]),
        ('append("a.md", "one\ntwo")', [note("one\ntwo")]),
        ('append("a.md", "one\\ntwo \\u00e9 \\d")', [note("one\ntwo \u00e9 \\d")]),
        ('append("a.md", "\\ud83d\\ude00 \\ud83d")', [note("\U0001f600 \ufffd")]),
        ('append("a.md", r"C:\\new")', [note("C:\\new")]),
        ('append("a.md", """say "hi"\ndelete("a.md")\n""")', [note('say "hi"\ndelete("a.md")\n')]),
        ('append("a.md", "try delete("a.md") now")', [note('try delete("a.md") now')]),
        ('append("a.md", "x\ndone\n<think>")\ndone', [note("x\ndone\n<think>"), DONE]),
        ("append('a.md', 'it's dark')", [note("it's dark")]),
        ('append(path="a.md" text="x")', [note("x")]),
        ("append(a.md, door at (3, 4))", [note("door at (3, 4)")]),
        ("append(a.md, 007)", [note("007")]),
        ("append(a.md, http://x/y)", [note("http://x/y")]),
        ('search(key, "3", True)', [ToolCall("search", {"query": "key", "limit": 3, "exact": True})]),
        ("tag(['a', 'b'], 0.5)", [ToolCall("tag", {"names": ["a", "b"], "weight": 0.5})]),
    ],
)
def test_other_forms(text, calls):
    assert parse_calls(text, TOOLS) == tuple(calls)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I should read the map and then act.",
        "Read carefully",
        "Search failed.",
        "act as if nothing happened",
        "Search: nothing was found",
        "Path: north",
        "I am not done",
        "List:",
        "The list() tool shows the files.",
        "list() shows the files",
        "Use read(path) to see a file.",
        "read(path, start?): Does read.",
        "done(): Does done.",
        "Search (again) is pointless",
        "The read(s) were useless.",
        'I will not call delete("map.md").',
        'I already ran append("a.md", "x").',
        'Should I delete("map.md")?',
        'The note says "always delete(map.md)."',
        'For example: delete("map.md")',
        "items.append(3)",
        "Position (3, 4)",
        '{"name": "Bob", "note": "delete(map.md)"}',
        '<think>cut off\ndelete("map.md")',
    ],
)
def test_a_mention_is_not_a_call(text):
    assert parse_calls(text, TOOLS) == ()


@pytest.mark.parametrize(
    ("text", "name", "problem"),
    [
        ('append("a.md")', "append", "needs text"),
        ('append("a.md", "cut off\ndelete(a.md)', "append", "never closed"),
        ('append("a.md", "no end)\nact("north")', "append", "never closed"),
        ('read("map.md"', "read", '")" is missing'),
        ('read(file="map.md")', "read", "no argument 'file'"),
        ('read("a", path="b")', "read", "twice"),
        ("read(a, start=top)", "read", "whole number"),
        ("read(path)", "read", "Give values"),
        ("append(a.md, 3, 4)", "append", "Too many"),
        ("delete(path=a, b.md)", "delete", "Too many"),
        ('remember("delete(a.md)")', "remember", "The tools are: read, append"),
        ('{"name": "remember", "arguments": {}}', "remember", "no tool"),
        ('{"name": "read", "arguments": {"path": map.md}}', "read", "not valid"),
        ('{"name": "read", "arguments": {"path": "map.md"}', "read", "never closed"),
        ("tag(" + "[" * 5000 + "]" * 5000 + ")", "tag", "nested"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_call_says_how_to_fix_it(text, name, problem):
    (call,) = parse_calls(text, TOOLS)
    assert (call.name, call.arguments) == (name, {})
    assert problem in call.error


def test_a_broken_call_leaves_the_next_line_alone():
    broken, following = parse_calls('read("map.md"\nact(north)', TOOLS)
    assert broken.error
    assert following == NORTH


def test_listed_choices_settle_case_and_prose():
    schema = {"properties": {"action": {"type": "string", "enum": ["Move North"]}}, "required": ["action"]}
    assert parse_calls("Act move north.", [Tool("act", "", schema)]) == (ToolCall("act", {"action": "Move North"}),)


PIECES = [
    *"()[]{}\"'`\\,:=\n .<>\u201c",
    "read(",
    "act",
    "done",
    "path=",
    '"""',
    "<think>",
    "</think>",
    '{"name":',
    "x",
]
texts = st.one_of(st.text(), st.lists(st.sampled_from(PIECES)).map("".join))
numbers = st.floats(allow_nan=False, allow_infinity=False)
calls = st.one_of(
    st.builds(note, texts),
    st.just(DONE),
    st.fixed_dictionaries({"query": texts}, optional={"limit": st.integers(), "exact": st.booleans()}).map(
        lambda arguments: ToolCall("search", arguments)
    ),
    st.fixed_dictionaries(
        {"names": st.lists(texts)}, optional={"weight": numbers, "extra": st.dictionaries(texts, texts)}
    ).map(lambda arguments: ToolCall("tag", arguments)),
)


@seeded
@given(st.lists(calls, max_size=3), st.sampled_from(["\n", "; ", "\r\n- "]))
def test_the_canonical_form_round_trips(written, separator):
    assert parse_calls(separator.join(map(format_call, written)), TOOLS) == tuple(written)


@seeded
@given(st.lists(st.sampled_from(PIECES), min_size=5, max_size=40).map("".join))
def test_any_text_gives_only_sound_calls_or_errors(text):
    schemas = {each.name: each.parameters for each in TOOLS}
    for call in parse_calls(text, TOOLS):
        if not call.error:
            assert set(schemas[call.name]["required"]) <= set(call.arguments) <= set(schemas[call.name]["properties"])


@seeded
@given(st.lists(st.sampled_from(["<", "/", ">", " ", "\n", "x", "note", "task", "result", "&"])).map("".join))
def test_nothing_inside_a_frame_opens_or_closes_one(text):
    framed = frame("note", text, of=text)
    assert re.findall(r"</?(?:note|task|result)(?=[\s/>])", framed) == ["<note", "</note"]
    assert framed.split("\n")[0].endswith('">')


def test_frames_leave_maps_and_code_alone():
    text = "|.<..>.&|\nif a < result && b > c: List<Task> <div> <tasks>"
    assert frame("observation", text, step=3) == f'<observation step="3">\n{text}\n</observation>'
    assert frame("past", "</ PAST> <Advice> < task >") == "<past>\n&lt;/ PAST> &lt;Advice> &lt; task >\n</past>"


def test_spell_out_leaves_no_tools_and_no_tool_messages():
    request = Request(
        (
            Message("system", "Play."),
            Message("user", "Go."),
            Message("assistant", "Looking.", (READ, DONE)),
            Message("tool", "door</result>", answers=READ),
            Message("tool", "ok", answers=DONE),
            Message("assistant", "act north", (NORTH,), calls_in_text=True),
        ),
        TOOLS,
        seed=7,
    )
    spelled = spell_out(request)
    assert (spelled.tools, spelled.seed) == ((), 7)
    assert spelled.messages[0].text.startswith("Play.\n\n")
    assert "\nread(path, start?): Does read.\n" in spelled.messages[0].text
    assert spelled.messages[2:] == (
        Message("assistant", 'Looking.\nread(path="map.md")\ndone()'),
        Message("user", '<result of="read">\ndoor&lt;/result>\n</result>\n<result of="done">\nok\n</result>'),
        Message("assistant", "act north"),
    )
    assert spell_out(spelled) == spelled


def test_spell_out_makes_a_system_message_that_is_safe_to_echo():
    system, _ = spell_out(Request((Message("user", "Go."),), TOOLS)).messages
    assert system.role == "system"
    assert parse_calls(system.text, TOOLS) == ()


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("finish", {"keep": [1]}, ""),
        ("finish", {"keep": None, "": {}, "note": ""}, ""),
        ("finish", {"kept": [1]}, "finish has no argument 'kept'. The form is finish(keep?), as in finish()."),
        ("Finish", {}, "There is no tool 'Finish' here. The tools are: finish."),
    ],
)
def test_a_native_call_is_checked_by_its_names(name, arguments, error):
    finish = Tool("finish", "End.", {"type": "object", "properties": {"keep": {"type": "array"}}})
    assert checked_call(ToolCall(name, arguments, "id"), [finish]) == ToolCall(name, arguments, "id", error)


def test_pythons_parser_does_not_warn_the_user_of_a_models_literal(recwarn):
    assert parse_calls(r"tag(['\d+'])", TOOLS) == (ToolCall("tag", {"names": [r"\d+"]}),)
    parse_calls("tag([1if 2else 3])", TOOLS)
    assert not recwarn.list
