"""Shows with real processes and files that the journal loses nothing and does nothing twice.

forking.py    runs a function in a child of this process
shop.py       a graph with a bit of everything, and the outside world that it acts on
specimens.py  values of every storable kind, and values that are easy to get wrong
decoding.py   reads records whose digests are valid and whose bodies are not
fuzz.py       feeds that from a coverage-guided fuzzer
"""
