"""What a graph offers beyond LangGraph's API: joins, sessions, run details and handlers."""
