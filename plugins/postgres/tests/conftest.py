"""Short names for the root's PostgreSQL fixtures, and an administrator's access."""

import psycopg
import pytest


@pytest.fixture
def server(postgres_server):
    return postgres_server


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture
def sql(url):
    """Runs a statement as the administrator would, and returns the first column."""

    def run(statement):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

    return run


@pytest.fixture
def cut_connections(sql):
    return lambda: sql(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'agentcore'"
    )
