"""`pytest -p tests.services` runs what touches a database or broker on PostgreSQL and Redis.

It starts private servers, so it never meets a database that holds real data.
"""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

DATABASE_FIXTURES = {"db", "transactional_db", "django_db_setup", "live_server"}


def in_use():
    return "TEST_POSTGRESQL" in os.environ


def fresh():
    """The variables that give one installation a database and a Redis number of its own."""
    if not in_use():
        return embedded()
    import psycopg
    import redis

    with redis.Redis.from_url(os.environ["TEST_REDIS"]) as counter:
        number = counter.incr("installations")
    with psycopg.connect(os.environ["TEST_POSTGRESQL"], autocommit=True) as server:
        server.execute(f"CREATE DATABASE trialtune_{number}")
    return {
        "DATABASE_URL": f"{os.environ['TEST_POSTGRESQL']}/trialtune_{number}",
        "REDIS_URL": f"{os.environ['TEST_REDIS']}/{number}",
    }


def embedded():
    return {"DATABASE_URL": "", "REDIS_URL": ""}


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    if in_use():
        return  # a worker of the run that started them
    from benchmarks.services import postgresql, redis_server

    stack = ExitStack()
    early_config.add_cleanup(stack.close)
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trialtune-test-")))
    directory.chmod(0o711)
    for name, service in {
        "TEST_POSTGRESQL": postgresql(directory / "postgresql", "-F", "--max_connections=200"),
        "TEST_REDIS": redis_server(directory / "redis", "--databases", "1000"),
    }.items():
        os.environ[name] = stack.enter_context(service.running()).url


def pytest_configure(config):
    config.addinivalue_line("python_files", "services_*.py")  # these need the servers, or nginx


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _touches_services(item)])
    items[:] = filter(_touches_services, items)


def _touches_services(item):
    # Browser tests on `live_server` are about layout and wording. Those on real servers repeat.
    if item.get_closest_marker("embedded_only") or {"browser", "live_server"} <= set(
        item.fixturenames
    ):
        return False
    imported = {
        getattr(value, attribute, None)
        for value in vars(item.module).values()
        if callable(value) or isinstance(value, type(os))
        for attribute in ("__name__", "__module__")
    }
    return bool(
        DATABASE_FIXTURES & set(item.fixturenames)
        or item.get_closest_marker("django_db")
        or "tests.servers" in imported
    )
