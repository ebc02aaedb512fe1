"""OS threads and event loops: the bridges between blocking and asyncio code."""
