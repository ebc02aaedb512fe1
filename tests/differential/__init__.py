"""Runs random programs on LangGraph and on AgentCore, and compares all that their users can see.

    python -m tests.differential --seeds 5000

A case is Python source, and the engines get the same text but for one word in its imports.

    programs.py     a graph as data, and its source
    operations.py   a call or an edit as data, and its source
    generator.py    makes both from a seed
    engines.py      runs the source on one engine, and records what it shows
    ordering.py     takes out the order of chunks among parallel tasks
    turns.py        one operation as it went on LangGraph
    differences.py  where AgentCore differs on purpose
    comparison.py   plays a case on both engines
    shrinking.py    makes a case that disagrees as small as it can be
    features.py     counts what the cases did
"""
