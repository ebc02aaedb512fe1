import random
import re
import struct
import sys
from itertools import combinations, pairwise
from typing import Literal
from xml.etree import ElementTree

import pytest
from IPython.core.formatters import DisplayFormatter

from agentcore.func import entrypoint
from agentcore.graph import END, START, StateGraph
from agentcore.graph._drawing.layout import Box, Link, arrange
from agentcore.types import Command

SVG = "{http://www.w3.org/2000/svg}"


def nothing(state):
    return None


def chain(*names, graph=StateGraph, **actions):
    builder = graph(dict)
    for name in names:
        builder.add_node(name, actions.get(name, nothing))
    for source, target in pairwise((START, *names)):
        builder.add_edge(source, target)
    return builder


def looping(graph=StateGraph):
    builder = chain("agent", graph=graph).add_node("tools", nothing).add_edge("tools", "agent")
    return builder.add_conditional_edges("agent", nothing, {"act": "tools", "stop": END})


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_every_kind_of_edge_is_drawn():
    def pick(state) -> Command[Literal["a", "b"]]: ...

    builder = chain("pick", pick=pick).add_node("a", nothing).add_node("b", nothing)
    builder.add_node("join", nothing, defer=True).add_edge(["a", "b"], "join")
    builder.add_conditional_edges("join", nothing, {1: "join", 2: "join", END: END})
    drawing = builder.compile(interrupt_after=["a"]).get_graph()

    assert drawing.edges == [
        (START, "pick", None, False),
        ("a", "join", None, False),
        ("b", "join", None, False),
        ("join", END, None, True),
        ("join", "join", "1, 2", True),
        ("pick", "a", None, True),
        ("pick", "b", None, True),
    ]
    assert drawing.nodes["a"].metadata == {"__interrupt": "after"}
    assert (drawing.first_node().id, drawing.last_node().id) == (START, END)
    assert {"deferred", "pauses after", "1, 2"} <= {*texts(drawing.draw_svg())}


def test_a_router_without_a_map_leads_to_the_nodes_that_nothing_else_does():
    drawing = chain("a").add_node("b", nothing).add_conditional_edges("a", nothing).compile().get_graph()
    assert [edge[:2] for edge in drawing.edges if edge.conditional] == [("a", END), ("a", "b")]


def test_an_error_handler_is_a_node_beside_the_usual_way():
    builder = StateGraph(dict).add_node("a", nothing, error_handler=nothing).add_edge(START, "a")
    edges = builder.compile().get_graph().edges
    assert {("a", "__error_handler__a", "error", True), ("a", END, None, False)} <= {*edges}


def test_an_entrypoint_is_one_node():
    assert [edge[:2] for edge in entrypoint()(nothing).get_graph().edges] == [
        (START, "nothing"),
        ("nothing", END),
    ]


@pytest.mark.parametrize("xray", [False, 1, True])
def test_nodes_and_edges_agree_with_langgraph(xray):
    def shape(graph):
        middle = chain("prepare", "inner", graph=graph, inner=looping(graph).compile()).compile()
        data = chain("outer", "last", graph=graph, outer=middle).compile().get_graph(xray=xray).to_json()
        return {node["id"] for node in data["nodes"]}, {frozenset(edge.items()) for edge in data["edges"]}

    assert shape(StateGraph) == shape(pytest.importorskip("langgraph.graph").StateGraph)


def test_mermaid_is_plain_for_plain_names():
    assert looping().compile().get_graph().draw_mermaid(with_styles=False).splitlines() == [
        "graph TD;",
        "\t__start__ --> agent;",
        '\tagent -.->|"stop"| __end__;',
        '\tagent -.->|"act"| tools;',
        "\ttools --> agent;",
    ]


def test_mermaid_takes_langchains_options():
    options = pytest.importorskip("langchain_core.runnables.graph")
    source = (looping().compile().get_graph()).draw_mermaid(
        curve_style=options.CurveStyle.BASIS,
        node_colors=options.NodeStyles(first="fill:red"),
        frontmatter_config={"title": "A: b"},
    )
    assert source.startswith('---\ntitle: "A: b"\nconfig: {"flowchart": {"curve": "basis"}}\n---\n')
    assert "classDef first fill:red" in source


@pytest.mark.parametrize(
    "name", ["end", 'say "hi"', "<script>&amp;", "日本語 🙂", "`a` #1; %%", "direction TB"]
)
def test_names_and_labels_stay_text(name):
    drawing = chain(name, "n1").add_conditional_edges("n1", nothing, {name: END}).compile().get_graph()
    assert sorted(texts(drawing.draw_svg())) == sorted(["start", name, "n1", name, "end"])

    source = drawing.draw_mermaid(with_styles=False)
    quoted = re.findall(r'"([^"]*)"', source)
    assert [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), text) for text in quoted] == [name, name]
    assert "__start__ --> n2;" in source
    assert not re.search(r"<|`|%%|direction TB", source)


def test_control_characters_show_as_escapes():
    drawing = chain("a\0\x1b\n").compile().get_graph()
    assert r"a\x00\x1b\n" in texts(drawing.draw_svg())
    assert drawing.draw_ascii().splitlines()[0].split() == [START, "-->", r"a\x00\x1b\n"]


def test_subgraphs_are_clusters_even_under_one_name():
    inner = chain("step", step=looping().compile()).compile()
    drawing = chain("a", "b", a=inner, b=inner).compile().get_graph(xray=True)
    assert re.findall(r'subgraph \w+ \["(\w+)"\]', drawing.draw_mermaid()) == ["a", "step", "b", "step"]
    assert texts(drawing.draw_svg()).count("agent") == 2


def size_of(png):
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    return struct.unpack(">II", png[16:24])


def png_of(name, **options):
    return chain(name).compile().get_graph().draw_png(**options)


def test_a_png_is_the_svg_with_langgraphs_arguments(tmp_path):
    drawing = looping().compile().get_graph()
    file = tmp_path / "graph.png"
    png = drawing.draw_mermaid_png(output_file_path=str(file), padding=16, max_retries=5, draw_method="api")
    svg = ElementTree.fromstring(drawing.draw_svg())
    assert file.read_bytes() == png
    assert size_of(png) == pytest.approx([1.5 * int(svg.get(side)) for side in ("width", "height")], abs=1)
    assert drawing.draw_mermaid_png(padding=16, background_color="black") != png
    with pytest.raises(ValueError, match=r"'blak'.*CSS colour"):
        drawing.draw_mermaid_png(background_color="blak")


def test_draw_png_takes_labels_and_a_font(tmp_path):
    assert png_of("a", labels={"nodes": {"a": "Ask"}}) == png_of("Ask")
    assert png_of("a", fontname="Nobody's font") == png_of("a", output_file_path=tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes() == png_of("a")


@pytest.mark.parametrize("names", [("ab", "ba"), ("да", "ад"), ("λξ", "ξλ"), ("कम", "मक")])
def test_a_machine_without_fonts_draws_the_letters(names, tmp_path, monkeypatch):
    (tmp_path / "fonts.conf").write_text(f"<fontconfig><dir>{tmp_path}</dir></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    first, second = map(png_of, names)
    assert size_of(first) == size_of(second)
    assert first != second


def test_a_huge_picture_is_scaled_down(monkeypatch):
    monkeypatch.setattr("agentcore.graph._drawing.png._MOST_PIXELS", 10_000)
    width, height = size_of(looping().compile().get_graph().draw_mermaid_png())
    assert width * height == pytest.approx(10_000, rel=0.05)


def test_a_notebook_shows_a_graph_and_a_drawing():
    graph = looping().compile()
    for shown in (graph, graph.get_graph()):
        formats, _ = DisplayFormatter().format(shown)
        assert "agent" in texts(formats["image/svg+xml"])
        assert formats["image/png"] == graph.get_graph().draw_mermaid_png()


def test_without_the_extra_a_png_names_it_and_a_notebook_shows_svg(monkeypatch):
    monkeypatch.setitem(sys.modules, "resvg_py", None)
    graph = looping().compile()
    with pytest.raises(ModuleNotFoundError, match=r"agentcore-core\[png\]"):
        graph.get_graph().draw_mermaid_png()
    formats, _ = DisplayFormatter().format(graph)
    assert set(formats) == {"text/plain", "image/svg+xml"}


def laid_out(seed, size):
    rng = random.Random(seed)
    boxes = [Box(rng.uniform(40, 200), rng.uniform(20, 80)) for _ in range(size)]
    pairs = [*pairwise(boxes[: size // 2]), *(rng.sample(boxes, 2) for _ in range(size))]
    links = [Link(*pair, Box(50, 18) if rng.random() < 0.3 else None) for pair in pairs]
    return boxes, links, arrange(boxes, links, boxes[-1])


@pytest.mark.parametrize("seed", range(30))
def test_nothing_overlaps_and_routes_join_their_boxes(seed):
    boxes, links, (width, height) = laid_out(seed, 14)

    def holds(box, x, y, slack):
        return abs(x - box.x) < box.width / 2 + slack and -slack < y - box.y < box.height + slack

    for a, b in combinations([*boxes, *(link.label for link in links if link.label)], 2):
        assert abs(a.x - b.x) >= (a.width + b.width) / 2 or a.y + a.height <= b.y or b.y + b.height <= a.y
    for link in links:
        assert holds(link.source, *link.route[0], 0.01) and holds(link.target, *link.route[-1], 0.01)
        for (x0, y0), (x1, y1) in pairwise(link.route):
            assert -0.01 <= x1 <= width + 0.01 and 0 <= y1 <= height
            assert not any(holds(box, (x0 + x1) / 2, (y0 + y1) / 2, -0.01) for box in boxes)


def test_long_edges_do_not_make_the_picture_quadratic():
    _, links, _ = laid_out(0, 1500)
    assert sum(len(link.route) for link in links) < 30 * len(links)


def test_a_drawing_shows_the_graph_as_it_was_compiled():
    builder = chain("a", "b", "c")
    graph = builder.compile()
    before = graph.get_graph().draw_mermaid()
    builder.add_edge("a", "c")
    assert graph.get_graph().draw_mermaid() == before
