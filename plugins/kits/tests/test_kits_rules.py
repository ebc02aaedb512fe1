import pickle
from types import SimpleNamespace

import pytest

from agentcore_kits.rules import CheckError, Issue, Report, Rule, Rules

ORDER = Rules(
    Rule("buyer.name", str.strip, "is blank"),
    Rule("lines[*].price", lambda price: price > 0, "must be positive"),
    Rule("note", lambda note: len(note) < 5, "is too long", optional=True),
)


def test_a_good_value_has_no_issues_whether_it_is_mappings_or_objects():
    assert ORDER.check({"buyer": {"name": "Ada"}, "lines": [{"price": 1}]}).is_ok
    assert ORDER.check(SimpleNamespace(buyer=SimpleNamespace(name="Ada"), lines=())).is_ok


def test_every_issue_is_reported_with_its_path_and_reason():
    lines = [{"price": 1}, {"price": 0}, {}, {"price": "free"}]
    report = ORDER.check({"buyer": {"name": " "}, "lines": lines, "note": "Hurry up"})

    assert not report.is_ok
    assert report.issues == (
        Issue("buyer.name", "is blank"),
        Issue("lines[1].price", "must be positive"),
        Issue("lines[2].price", "is missing"),
        Issue("lines[3].price", "must be positive"),
        Issue("note", "is too long"),
    )


def test_a_value_of_the_wrong_shape_is_named_where_it_goes_wrong_and_once():
    rules = Rules(Rule("a.b", bool, "x"), Rule("a.c", bool, "y"), Rule("d[*]", bool, "z"))
    assert str(rules.check({"d": "text"})) == "a: is missing\nd: must be a list"
    assert str(Rules(Rule("[1]", bool, "x")).check([1])) == "[1]: is missing"


def test_a_rule_may_look_at_the_whole_value_and_the_context():
    rules = Rules(Rule("", lambda order, context: order["total"] <= context["limit"], "Over the limit."))
    assert rules.check({"total": 5}, {"limit": 5}).is_ok
    assert rules.check({"total": 6}, {"limit": 5}) == Report([Issue("", "Over the limit.")])


def test_a_report_raises_on_demand_and_is_never_taken_for_a_boolean():
    Report().assert_ok()
    report = ORDER.check({"lines": []})
    with pytest.raises(CheckError, match="buyer: is missing") as caught:
        report.assert_ok()
    assert pickle.loads(pickle.dumps(caught.value)).report == report
    with pytest.raises(TypeError, match="is_ok"):
        bool(report)


@pytest.mark.parametrize("path", ["a..b", ".a", "a[", "a[x]", "a[0]b", "a."])
def test_a_malformed_path_is_refused(path):
    with pytest.raises(ValueError, match="is not a path"):
        Rule(path, bool, "x")


def test_rules_that_could_never_fail_are_refused():
    async def test(value):
        return False

    with pytest.raises(TypeError, match="async"):
        Rule("a", test, "x")
    with pytest.raises(TypeError, match="got a list"):
        Rules([Rule("a", bool, "x")])


@pytest.mark.parametrize("test", [lambda: True, lambda total, ctx: True, lambda context, total: True])
def test_a_test_that_no_value_could_pass_is_refused(test):
    with pytest.raises(TypeError, match="must take"):
        Rule("total", test, "is over the limit")


def test_a_forgotten_context_is_not_blamed_on_the_value():
    rules = Rules(Rule("total", lambda total, context: total <= context["limit"], "is over the limit"))
    assert str(rules.check({"total": 1})) == "total: cannot be checked without a context"
