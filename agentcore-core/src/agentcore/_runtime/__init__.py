"""Runs a compiled graph: it joins the kernel to the journal, the streams, threads and asyncio."""
