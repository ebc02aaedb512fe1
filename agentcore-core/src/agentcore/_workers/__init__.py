"""Runs whose tasks are done by workers in other processes.

1. The caller records its input, as in any run, and marks the thread "dispatched". The runtime gets a Job,
   which holds only ids.
2. A worker plans: the kernel commits the finished step, and lists the next one's tasks.
3. Workers perform those tasks, each with its retries, subgraphs and routers. Then a worker plans again.
4. The caller watches the database for chunks and for the end. If it dies, the run goes on. If it is
   cancelled, the run stops.

A worker claims a task in the journal before it runs it, and an append succeeds only right after the last
record. So a worker that was given up on finds the later claim, and can neither record nor start anything
more. The worker that takes over gets each finished effect's result, and pauses the run at one that was cut
off.
"""
