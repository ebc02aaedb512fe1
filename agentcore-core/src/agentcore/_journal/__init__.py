"""The journal: each thread as an append-only, hash-chained log.

The format's version is 2. A database of version 1 has the same tables. It is read as it is, and marked 2 by
the first write to it. A thread's subgraphs share its log, each in a namespace of its own.

- Records. A record has a `sequence` number, a `namespace`, a `checkpoint` ordinal, a `kind`, a msgpack
  `body`, the `previous` record's digest and its own. log/entries.py lists each kind's fields.
- Digests. A record's digest is the SHA-256 of `previous` (32 zero bytes at first); the sequence, checkpoint,
  kind and namespace length as big-endian integers of 8, 8, 1 and 4 bytes; the namespace; and the body. Each
  record is checked when it is read.
- Objects. Extension 1 of msgpack holds `[type name, data]`. A user's class is named `module:Class`. One of
  ours is `package:Class`, or has a bare name such as `Message`, whichever file it lives in.
  values/first_names.py has the names that version 1 used.
- Deltas. A checkpoint has each written key's new encoding, or the splices that make it from the last. An
  empty encoding removes a key that has expired. A full snapshot follows once the records since the previous
  one outweigh the state five times, so storage stays linear and a read stays bounded. A task's writes, a
  Send's argument and a subgraph's starting state are stored as splices too, where they resemble a key of the
  state. Where a delta would repeat 64 kB or more of its step, it points there instead: see log/quotes.py. The
  same large value under two keys is stored twice.
- Other namespaces. `action::DIGEST` has copies of the entries of a `once_per` action (log/actions.py).
  `effects::cut-off` has what pruning keeps of effects without an end (log/cut_off_effects.py).
  `result::ID` has a tool's whole result, which pruning keeps while other records name that id
  (log/whole_results.py). `model::calls` has a record for each model call (log/model_calls.py, and
  log/usage_logs.py for those that no thread holds).
- Continued runs. log/resumptions.py has what a call that continues a thread records, and log/reentries.py
  what the graphs above a forked subgraph do.
- Knowledge. It is the object `Knowledge` under the key `__knowledge__`: a version byte, 1, and then records,
  each of which is upserted in turn. A record is its kind, a bit for each field that was given, and those
  fields, with numbers and lengths in LEB128. The kernel's knowledge/record.hpp has their order. A commit
  appends the records that changed, and the value is written afresh once most of it is superseded.
- Ids. Those of checkpoints, tasks and interrupts derive from the thread and the position, and are not stored.
  `_runtime/tasks/ids.py` describes those of messages. If `configurable` has a UUID as its `run_id`, an
  input's messages get `uuid5(run_id, "input:KEY:INDEX")` instead, and the proof depends on that.

In SQLite, `agentcore_records` has the records, `agentcore_threads` and `agentcore_labels` are the index of
threads, and `agentcore_formats` has the version. A thread can take 2**32 records in its life, and a file
2**31 threads. A file with any page size reads the same.
"""
