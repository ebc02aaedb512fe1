"""What a script can do, and what the model reads of it."""

import asyncio
import threading
from dataclasses import replace

import pytest

from agentcore import Tool, ToolError, tool


def double(number: int) -> int:
    return 2 * number


def echo(value):
    return value


def test_the_model_reads_what_is_printed_and_the_last_expression_and_no_other_result(agent_for):
    code = "secret = echo('intermediate')\nprint('sum:', double(1) + double(number=2))\n{'n': len(secret)}"
    reply = agent_for(code, double, echo).chat("Go")
    assert [message.text for message in reply.messages if message.role == "tool"] == ['sum: 6\n{"n": 12}']


@pytest.mark.parametrize(
    "code",
    [
        "[double(1), double(2)]",
        "[await double(1), double(2)]",
        "await asyncio.gather(double(1), double(2))",
        "await asyncio.gather(*[double(n) for n in echo([1, 2])])",
        "é = 'é'; calls = [double(n) for n in echo([1, 2])]\r\nawait asyncio.gather(*calls)",
        "calls = []\nfor n in (1, 2):\n  calls.append(double(n))\n[await each for each in calls]",
        "calls = {n: double(n) for n in (1, 2)}\nawait asyncio.gather(*calls.values())",
        "first, second = double(1), asyncio.create_task(double(2))\n[await first, await second]",
        "def start(n):\n  return double(n)\nawait asyncio.gather(start(1), start(2))",
        "async def one(n):\n  return await double(echo(n))\nawait asyncio.gather(one(1), one(2))",
        "async def main():\n  return await asyncio.gather(double(1), double(2))\nasyncio.run(main())",
        "calls = [asyncio.create_task(double(n)) for n in (1, 2)]\nawait asyncio.wait(calls, timeout=99)\n"
        "[each.result() for each in calls]",
        "async def one(n):\n  await asyncio.sleep(0.01 / n)\n  return await double(n)\n"
        "await asyncio.gather(one(1), one(2))",
        "function = double\n[function(1), function(2)]  # Nothing to await.",
    ],
)
def test_a_call_is_plain_or_awaited_as_the_script_has_it(run, code):
    assert run(f"import asyncio\n{code}", double, echo) == "[2, 4]"


async def test_gathered_calls_run_at_once_unless_their_tool_is_sequential(agent_for):
    together = threading.Barrier(3)
    running = []

    def meet() -> bool:
        return together.wait(30) >= 0

    @tool(sequential=True)
    async def alone() -> int:
        running.append(None)
        await asyncio.sleep(0)
        count = len(running)
        running.pop()
        return count

    code = "import asyncio\nawait asyncio.gather(meet(), meet(), meet(), alone(), alone())"
    assert (await agent_for(code, meet, alone).achat("Go")).text == "[true, true, true, 1, 1]"


def test_a_script_can_catch_a_failure_and_never_sees_an_exceptions_text(run):
    def refuse():
        raise ToolError("No such order.")

    def crash():
        raise KeyError("sk-secret")

    code = """
for function in (refuse, crash, lambda: double("many")):
    try:
        function()
    except RuntimeError as error:
        print(error)
"""
    refused, crashed, unfit = run(code, refuse, crash, double).splitlines()
    assert (refused, crashed) == ("No such order.", "The tool failed with an unexpected error.")
    assert unfit.startswith("Bad arguments for double")


@pytest.mark.parametrize(
    ("ending", "limits", "cause"),
    [
        ("1 / 0", {}, "line 2, in <module>\n    1 / 0"),
        ("pai(2)", {}, "name 'pai' is not defined. Did you mean pay?"),
        ("pay(2, '', 3)", {}, "Too many arguments for pay(order: int"),
        ("pay(2, order=2)", {}, "multiple values for argument 'order'"),
        ("pay(float('nan'))", {}, "must be JSON data"),
        ("x = [1]\nfor _ in range(60): x = [x, x]\npay(x)", {}, "may have 1,000,000 characters"),
        ("calls = [pay(2)]\nif not calls: await calls[0]", {}, "never awaited some calls of pay"),
        ("open('/etc/hostname').read()", {}, "PermissionError"),
        ("import os\nos.environ", {}, "not supported"),
        ("import socket", {}, "No module named 'socket'"),
        ("try:\n  while True: pass\nexcept BaseException: pay(2)", {"timeout": 0.1}, "time limit exceeded"),
        ("import time\ntime.sleep(31)", {}, "may sleep for 30 seconds"),
        ("import asyncio\nawait asyncio.sleep(31)", {}, "may sleep for 30 seconds"),
        ("x = []\nwhile True: x.append('x' * 10_000)", {"max_memory": 5_000_000}, "memory limit exceeded"),
        ("try: pay(2)\nexcept BaseException: pass", {"max_calls": 1}, "may make 1 calls"),
        ("import asyncio\nawait asyncio.gather(pay(2), pay(3))", {"max_calls": 2}, "may make 2 calls"),
        ("raise ValueError('x' * 9999)", {"max_output": 50}, "the limit is 50 characters"),
    ],
)
def test_a_script_that_fails_tells_the_model_why_and_what_took_effect(
    run, pay, payments, ending, limits, cause
):
    told = run(f"print(pay(1)['paid'])\n{ending}", pay, **limits)
    assert told.startswith("Error: 1\n") and cause in told
    assert told.endswith('\n- pay(order=1) took effect. Do not repeat it. It gave: {"paid": 1}')
    assert payments == [1]


def test_a_model_is_told_the_way_out_of_a_common_mistake(run, pay):
    assert "need no import" in run("from bank import pay\npay(1)", pay)
    assert "pay is already defined" in run("def pay(order):\n    return 'Paid'\npay(1)", pay)
    assert "all on one line" in run("total = 0 for order in range(3): total += order", pay)
    assert "all on one line" not in run("total = 0\ndef (", pay)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("def (", "SyntaxError"), ("await (", "SyntaxError"), ("#" * 100_000, "may have 100,000 characters")],
    ids=["syntax", "awaited", "long"],
)
def test_a_script_that_cannot_be_read_runs_nothing(run, pay, payments, ending, cause):
    assert cause in run(f"pay(1)\n{ending}", pay)
    assert not payments


def test_waiting_for_a_tool_takes_none_of_the_scripts_time(run):
    async def slow() -> str:
        await asyncio.sleep(1.3)  # Past the limit, and past the grace after which the interpreter is killed.
        return "Done."

    assert run("slow()", slow, timeout=0.2) == "Done."


@pytest.mark.parametrize(
    "code", ["for _ in range(10_000): print('x' * 99)", "x = [1]\nfor _ in range(60): x = [x, x]\nx"]
)
def test_output_is_cut_at_its_limit(run, code):
    text, note = run(code, echo, max_output=50).split("\n")
    assert (len(text), note) == (50, "[The rest is left out: the limit is 50 characters.]")


def test_values_that_are_no_json_are_converted_or_shown(run):
    code = """
import dataclasses, datetime, decimal
@dataclasses.dataclass
class Line:
    count: int
echo([{"b", "a"}, datetime.date(2027, 1, 2), decimal.Decimal("1.10"), Line(2), "17"])
"""
    assert run(code, echo) == '[["a", "b"], "2027-01-02", "1.10", {"count": 2}, "17"]'
    assert run("{(1, 2): b'x'}", echo) == "{(1, 2): b'x'}"
    long_number = run("10 ** 5000", echo)
    assert "too long to show" in long_number or "roughly 5001 digits" in long_number  # From a newer Python.
    assert run("x = 1", echo) == "The script has finished, with no output."


def test_names_that_python_cannot_take_are_changed(run):
    parameters = {"type": "object", "properties": {"from": {}, "user-id": {}}}
    odd = Tool(lambda **arguments: arguments, name="get-user", parameters=parameters)
    tools = odd, tool(double, name="get_user"), tool(double, name="sum"), replace(odd, name="2fa")
    code = "[get_user_(from_=1, user_id=2), get_user(1), sum_(sum([1, 2])), _2fa()]"
    assert run(code, *tools) == '[{"from": 1, "user-id": 2}, 2, 6, {}]'


def test_a_result_passes_whole_between_calls(run):
    def page() -> str:
        return "x" * 200_000

    assert run("len(echo(page()))", page, echo) == "200000"
