"""A policy never allows an input that it cannot read, and what it judged is what runs."""

import json
import random
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any
from uuid import UUID

import pytest
from jsonschema import Draft202012Validator
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, SecretStr

from agentcore import FromContext, Tool, tool
from agentcore_governance import Client, GovernanceError, Operation, Worker
from agentcore_governance._policies.conditions import Argument, Condition, Fit
from agentcore_governance._policies.schemas import Schema


class Desk:
    """Has the capability `desk`, whose operation `pay` is the tool that a test gives it."""

    def __init__(self, shop):
        self.shop, self.admin, self.keys = shop, shop.admin, iter(range(1000))

    def offer(self, function, contract=None, **others):
        self.worker = Worker(self.shop.runner, function)
        own = Operation.of(function if isinstance(function, Tool) else tool(function))
        operation = own if contract is None else Operation(tool=own.tool, input_schema=contract)
        self.admin.register_capability("desk", {"pay": operation, **others})
        self.admin.approve_capability("desk")

    def rule(self, effect, when):
        """It alone decides: the shop's policy that allows all stays only beside one that stops something."""
        self.admin.set_policy("open" if effect == "allow" else "rule", effect, "desk/*", when=when)

    def ask(self, input, operation="pay", key=None, **more):
        action = {"capability_id": "desk", "operation": operation, "input": input, **more}
        receipt = self.shop.agent.submit(action, key or str(next(self.keys)))
        self.worker.run_once()
        return self.shop.agent.receipt(receipt.id)

    def runs(self, *inputs):
        return [self.ask(each).status == "succeeded" for each in inputs]


@pytest.fixture
def desk(open_shop):
    return Desk(open_shop(":memory:"))


def anything(**fields: Any):
    """Takes any input as it is."""


def amount(schema):
    return {"properties": {"amount": schema}}


SMALL, LARGE = {"maximum": 100}, {"exclusiveMinimum": 100}
UNREADABLE = [{}, *({"amount": each} for each in ("9000", "20", "NaN", True, None, [9000], {"value": 9000}))]
ONLY_SMALL = {
    "plain": amount(SMALL),
    "typed": {**amount({"type": "number", **SMALL}), "required": ["amount"]},
    "typed as text too": amount({"type": ["number", "string"], **SMALL}),
    "not large": {"not": amount(LARGE)},
    "not typed large": {"not": {**amount({"type": "number", **LARGE}), "required": ["amount"]}},
    "anyOf": amount({"anyOf": [{"maximum": 10}, SMALL]}),
    "oneOf": {"oneOf": [amount(SMALL), False]},
    "allOf": {"allOf": [{"required": ["amount"]}, amount({"allOf": [{"type": "number"}, SMALL]})]},
    "if large": {"if": amount(LARGE), "then": False},
    "if a number": amount({"if": {"type": "number"}, "then": SMALL}),
    "if given": {"if": {"required": ["amount"]}, "then": amount(SMALL)},
    "$ref": {**amount({"$ref": "#/$defs/small"}), "$defs": {"small": SMALL}},
    "enum": amount({"enum": [1, 20]}),
    "not enum": amount({"not": {"enum": [9000, 5000]}}),
}


@pytest.mark.parametrize("form", ONLY_SMALL)
@pytest.mark.parametrize("effect", ["allow", "deny", "escalate"])
def test_no_policy_lets_through_what_it_cannot_read(desk, effect, form):
    desk.offer(anything)
    when = dict(ONLY_SMALL[form])
    desk.rule(effect, when if effect == "allow" else {"$defs": when.pop("$defs", {}), "not": when})

    assert desk.runs({"amount": 20}) == [True]
    stopped = {desk.ask(each).status for each in ({"amount": 9000}, *UNREADABLE)}
    assert stopped == {"waiting" if effect == "escalate" else "denied"}


def test_a_type_or_required_beside_a_limit_is_no_way_around_a_denial(desk):
    desk.offer(anything)
    desk.rule("deny", {**amount({"type": "integer", **LARGE}), "required": ["amount"]})

    assert desk.runs({"amount": 20}, {"amount": 20.5}) == [True, True]
    assert not any(desk.runs({"amount": 9000.5}, *UNREADABLE))


def test_a_policy_that_escalates_opens_no_review_for_what_none_allows(desk):
    desk.offer(anything)
    desk.admin.remove_policy("open")
    desk.rule("escalate", amount(SMALL))

    assert [desk.ask({"amount": each}).status for each in (20, "9000")] == ["waiting", "denied"]


def test_a_refusal_names_the_field_and_not_its_value(desk):
    desk.offer(anything)
    desk.rule("allow", {"properties": {"lines": {"items": amount(SMALL)}}})

    reason = desk.ask({"lines": [{"amount": 1}, {"amount": "private"}]}).reason
    assert (
        reason == "No policy allows desk/pay. The policy open cannot judge it: lines.1.amount is no number."
    )


@pytest.mark.parametrize(
    ("effect", "lines"),
    [
        ("allow", {"items": amount(SMALL)}),
        ("allow", {"prefixItems": [True, amount(SMALL)]}),
        ("allow", {"not": {"contains": amount({"type": "number", **LARGE})}}),
        (
            "deny",
            {"type": "array", "contains": {**amount({"type": "number", **LARGE}), "required": ["amount"]}},
        ),
    ],
)
def test_the_items_of_a_list_must_be_readable_too(desk, effect, lines):
    desk.offer(anything)
    desk.rule(effect, {"properties": {"lines": lines}})

    assert desk.runs({"lines": [{"amount": 1}, {"amount": 2}]}) == [True]
    assert not any(desk.runs(*({"lines": [{"amount": 1}, each]} for each in (*UNREADABLE, 9000))))
    assert not any(desk.runs({}, {"lines": {"amount": 9000}}))


class Line(BaseModel):
    amount: float = 5000
    fee: float = 1


@pytest.mark.parametrize("effect", ["allow", "deny"])
def test_a_limit_reads_the_tools_defaults_at_any_depth(desk, effect):
    def pay(lines: list[Line] | None, tip: int = 5):
        """Pay."""

    def each_line(field):
        small = {"properties": {field: {"type": "number", **SMALL}}, "required": [field]}
        when = {"properties": {"tip": SMALL, "lines": {"items": small}}}
        return when if effect == "allow" else {"not": when}

    desk.offer(pay)
    desk.rule(effect, each_line("amount"))
    assert desk.runs({"lines": [{"amount": 20}]}, {"lines": [{"amount": 20}, {}]}) == [True, False]
    desk.rule(effect, each_line("fee"))
    assert desk.runs({"lines": [{}]}) == [True]


@pytest.mark.parametrize(
    ("effect", "when"),
    [
        ("deny", {"required": ["iban"]}),
        ("deny", {"properties": {"iban": {"not": {"type": "null"}, "pattern": "^XX"}}}),
        ("deny", {"properties": {"kind": {"const": "wire"}, "iban": {"pattern": "^XX"}}}),
        ("allow", {"properties": {"kind": True}, "additionalProperties": False}),
        ("allow", {"properties": {"iban": False}}),
        ("allow", {"properties": {"iban": {"type": ["string", "null"], "pattern": "^DE"}}}),
        ("allow", {"if": {"required": ["iban"]}, "then": False}),
        ("allow", {"anyOf": [{"properties": {"iban": {"pattern": "^DE"}}}, {"const": {}}]}),
    ],
)
def test_a_policy_can_leave_an_optional_field_optional(desk, effect, when):
    def pay(kind: str = "card", iban: str | None = None):
        """Pay."""

    desk.offer(pay)
    desk.rule(effect, when)

    assert desk.runs({}, {"kind": "wire", "iban": "XX1"}) == [True, False]


def test_required_keeps_a_denial_from_operations_that_have_no_such_field(desk):
    def pay(order: int = 1):
        """Pay."""

    desk.offer(pay, credit={"tool": "credit", "input_schema": amount({"type": "number"})})
    desk.rule("deny", {**amount(LARGE), "required": ["amount"]})

    assert (desk.ask({}).status, desk.ask({}, "credit").status) == ("succeeded", "denied")


MISTAKES = [
    ({"required": ["amuont"]}, "has the field amuont"),
    ({"not": {"properties": {"line": {"properties": {"amuont": SMALL}}}}}, "has the field line.amuont"),
    ({"required": ["amount"], **amount(LARGE)}, "has the field amount"),
    ({"properties": {"to": {"format": "email"}}}, "Write a pattern"),
    ({"then": {"required": ["to"]}}, 'without "if"'),
    ({"$ref": "#/examples/0", "examples": [{"maximun": 1}]}, '"maximun"'),
    ({"anyOf": [{"$ref": "#"}]}, "endless"),
]


def pay_line(line: Line, to: str = "ada"):
    """Pay."""


@pytest.mark.parametrize(("when", "message"), MISTAKES)
def test_a_condition_that_cannot_mean_what_it_seems_to_is_refused(desk, when, message):
    desk.offer(pay_line)

    with pytest.raises(GovernanceError, match=message):
        desk.rule("deny", when)


@pytest.mark.parametrize(("when", "message"), MISTAKES)
@pytest.mark.parametrize("effect", ["allow", "deny"])
def test_such_a_condition_that_is_stored_already_stops_what_it_covers(shop, effect, when, message):
    (desk := Desk(shop)).offer(pay_line)
    body = {"id": "open", "target": "*", "identity": "*", "effect": effect, "when": when}
    with closing(sqlite3.connect(shop.place)) as database, database:
        database.execute("UPDATE governance_records SET body = ? WHERE kind = 'policy'", [json.dumps(body)])

    assert shop.admin.policies()[0].when == when
    receipt = desk.ask({"line": {}})
    assert receipt.status in ("denied", "rejected") and message in receipt.reason


def test_a_policy_may_come_before_its_capability(desk):
    desk.rule("deny", {"required": ["to"]})
    desk.offer(pay_line)

    assert desk.runs({"line": {}}, {"line": {}, "to": "eve"}) == [True, False]


class Aliased(BaseModel, extra="ignore"):  # Or the schema would refuse its second name.
    value: float = Field(5, validation_alias=AliasChoices("amount", "sum"))


def shouting(country: Annotated[str, AfterValidator(str.upper)]): ...
def renamed(origin: Annotated[str, Field(alias="from"), AfterValidator(str.upper)]): ...
def by_id(account: UUID): ...
def aliased(line: Aliased): ...
def dearer(amount: float = 5000): ...
def for_customer(customer: Annotated[str, FromContext("customer")]): ...


ACCOUNT = "abcdef00-0000-4000-8000-000000000000"
RAW = Tool(anything, name="raw", parameters=amount({"type": "number", "default": 5000}))


@pytest.mark.parametrize(
    ("function", "contract", "effect", "fields", "input"),
    [
        (shouting, None, "deny", {"country": {"const": "XX"}}, {"country": "xx"}),
        (shouting, None, "escalate", {"country": {"const": "XX"}}, {"country": "xx"}),
        (renamed, None, "deny", {"from": {"const": "XX"}}, {"from": "xx"}),
        (by_id, None, "deny", {"account": {"const": ACCOUNT}}, {"account": ACCOUNT.upper()}),
        (aliased, None, "allow", {"line": amount(SMALL)}, {"line": {"sum": 9000}}),
        (dearer, amount({"default": 50}), "allow", {"amount": SMALL}, {}),
        (RAW, amount({"default": 50}), "allow", {"amount": SMALL}, {}),
        (for_customer, {}, "allow", {"customer": {"const": "bob"}}, {"customer": "bob"}),
    ],
)
def test_a_tool_does_not_start_on_other_values_than_policy_allows(
    desk, function, contract, effect, fields, input
):
    desk.offer(function, contract)
    desk.rule(effect, {"properties": fields})
    desk.admin.set_budget("all", 5)

    receipt = desk.ask(input, context={"customer": "eve"})
    assert receipt.status == "denied" and "reads the input otherwise" in receipt.reason
    assert desk.admin.budgets()[0].used == 0


def test_a_review_does_not_cover_a_default_that_has_changed(desk):
    desk.offer(dearer, amount({"default": 50}))
    desk.rule("escalate", {})

    for key, input in {"default": {}, "given": {"amount": 5000}}.items():
        assert desk.ask(input, key=key).status == "waiting"
        desk.shop.approve()
    assert "default for amount is not the contract's" in desk.ask({}, key="default").reason
    assert desk.ask({"amount": 5000}, key="given").status == "succeeded"


class Speed(Enum):
    SLOW = "slow"


@dataclass
class Address:
    city: str
    floor: int = 0


class Patch(BaseModel):
    name: str | None = None
    token: str = Field(default_factory=lambda: "made on the worker")


def test_converted_values_that_policy_allows_run_as_the_tool_parsed_them(shop, serve, monkeypatch):
    got, sent = [], []

    def pay(
        amount: Decimal,
        country: Annotated[str, AfterValidator(str.upper)],
        day: date,
        pin: SecretStr,
        to: Address,
        patch: Patch,
        speed: Speed = Speed.SLOW,
        tags: frozenset[int] = frozenset({8, 1}),
    ):
        got.append((amount, country, patch.model_fields_set))

    (desk := Desk(shop)).offer(pay)
    limits = {"amount": SMALL, "day": {"pattern": "^2030"}, "pin": {"minLength": 4, "maxLength": 4}}
    limits |= {"speed": {"const": "slow"}, "tags": {"items": SMALL}, "to": {"properties": {"floor": SMALL}}}
    desk.rule("allow", {"properties": limits})
    desk.rule("escalate", {})
    input = {
        "amount": 9.99,
        "country": "de",
        "day": "2030-01-01",
        "pin": "1234",
        "to": {"city": "Ulm"},
        "patch": {},
    }
    desk.ask(input, key="k")
    shop.approve()

    with Client(serve(shop.plane.create_app()), "acme", shop.tokens["runner"]) as remote:
        confirm = remote.confirm
        monkeypatch.setattr(remote, "confirm", lambda *given: sent.append(given) or confirm(*given))
        desk.worker = Worker(remote, pay)
        assert desk.ask(input, key="k").status == "succeeded"
    assert got == [(Decimal("9.99"), "DE", set())]
    assert len(sent) == 1 and "made on the worker" not in str(sent)


def random_limit(dice, depth):
    if depth and dice.random() < 0.5:
        return combined(dice, lambda: random_limit(dice, depth - 1))
    keyword = dice.choice(["minimum", "maximum", "const", "multipleOf"])
    return {keyword: dice.randint(1, 3), **dice.choice([{}, {"type": "number"}])}


def random_condition(dice, depth):
    if depth and dice.random() < 0.7:
        return combined(dice, lambda: random_condition(dice, depth - 1))
    names = dice.sample("ab", dice.randint(1, 2))
    return {
        "properties": {name: random_limit(dice, 1) for name in names},
        "required": names[: dice.randint(0, 2)],
    }


def combined(dice, part):
    keyword = dice.choice(["allOf", "anyOf", "oneOf", "not", "if"])
    if keyword == "if":
        return {each: part() for each in ("if", *dice.sample(["then", "else"], dice.randint(1, 2)))}
    return {keyword: part() if keyword == "not" else [part(), part()]}


def test_an_answer_is_json_schemas_and_holds_for_whatever_an_unreadable_field_stands_for():
    dice, answers = random.Random(15), set()
    for _ in range(400):
        when, b = random_condition(dice, 3), dice.randint(0, 4)
        condition = Condition(Schema.of(when), Schema.of({}))
        truths = [Draft202012Validator(when).is_valid({"a": a, "b": b}) for a in range(5)]
        for a, truth in enumerate(truths):
            input = {"a": a, "b": b}
            assert condition.judge(Argument(input, input)).fit is (Fit.YES if truth else Fit.NO), when
        for input in ({"b": b}, {"a": dice.choice(["1", True, None, [1]]), "b": b}):
            answers.add(fit := condition.judge(Argument(input, input)).fit)
            assert fit is Fit.UNREADABLE or set(truths) == {fit is Fit.YES}, (when, input)
    assert answers == {Fit.YES, Fit.NO, Fit.UNREADABLE}


def test_a_parameter_is_judged_under_its_alias(desk):
    desk.offer(renamed)
    desk.rule("allow", {"properties": {"from": {"const": "NO"}}})
    assert desk.runs({"from": "NO"}, {"from": "XX"}) == [True, False]
