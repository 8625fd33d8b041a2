"""Real PostgreSQL and Redis on loopback, from the programs on PATH.

Import a fixture by name: `from tests.servers import postgres_url, redis_url`. Both servers ask for
PASSWORD, which the URLs hold, so that tests can look for it in output.
"""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import pytest

PASSWORD = "correct-horse-7Q"


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def find_program(name):
    """Its real path, or a skip. PostgreSQL finds its own files relative to that path."""
    found = shutil.which(name)
    if found is None:
        pytest.skip(f"{name} is not on PATH")
    return Path(found).resolve()


@contextmanager
def running(command, connect, folder, stop=signal.SIGINT, **options):
    """Run a server until the block ends. `connect` raises until the server is ready."""
    log = Path(folder, "server.log")
    with log.open("w") as output:
        server = subprocess.Popen(
            command, stdout=output, stderr=output, cwd=folder, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                connect()
                break
            except Exception as error:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}") from error
                time.sleep(0.05)
        yield server
    finally:
        server.send_signal(stop)
        server.wait(60)


@contextmanager
def postgres():
    """A new PostgreSQL with the vector extension. Yields its URL."""
    psycopg = pytest.importorskip("psycopg")
    programs = find_program("initdb").parent
    with tempfile.TemporaryDirectory(prefix="rankproof-postgres-") as folder:
        owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            owner = {"user": "nobody", "group": 65534, "extra_groups": []}
            shutil.chown(folder, "nobody")
            programs = _within_reach(programs, Path(folder))
        data, secret, port = Path(folder, "data"), Path(folder, "password"), free_port()
        secret.write_text(PASSWORD)
        secret.chmod(0o644)
        create = [programs / "initdb", "-D", data, "-U", "tester", f"--pwfile={secret}"]
        create += ["--auth=password", "--no-sync", "--encoding=UTF8", "--locale=C"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, cwd=folder, **owner)
        serve = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port)]
        serve += ["-k", "", "-F", "-c", "jit=off", "-c", "dynamic_shared_memory_type=mmap"]
        url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
        with running(serve, lambda: psycopg.connect(url).close(), folder, **owner):
            with psycopg.connect(url, autocommit=True) as connection:
                offered = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
                if not connection.execute(offered).fetchone():
                    pytest.skip("the PostgreSQL on PATH has no pgvector")
                connection.execute("CREATE EXTENSION vector")
            yield url


def _within_reach(programs, folder):
    """`programs`, or a copy of their installation if they lie under a private folder."""
    if all(parent.stat().st_mode & 0o001 for parent in (programs, *programs.parents)):
        return programs
    for part in ("bin", "lib", "share"):
        shutil.copytree(programs.parent / part, folder / "copy" / part, symlinks=True)
    return folder / "copy" / "bin"


@contextmanager
def redis():
    """A new Redis with vector sets. Yields its URL."""
    client = pytest.importorskip("redis")
    program, port = find_program("redis-server"), free_port()
    serve = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    serve += ["--requirepass", PASSWORD]
    url = f"redis://:{PASSWORD}@127.0.0.1:{port}"
    with (
        tempfile.TemporaryDirectory(prefix="rankproof-redis-") as folder,
        client.Redis.from_url(url, protocol=2) as connection,
        running(serve, connection.ping, folder),
    ):
        if b"vectorset" not in [module[b"name"] for module in connection.module_list()]:
            pytest.skip("the Redis on PATH has no vector sets, which came with version 8")
        yield url


@cache
def shared(server):
    """The URL of one server per process, however many test modules ask for it."""
    stack = ExitStack()
    url = stack.enter_context(server())
    atexit.register(stack.close)
    return url


@pytest.fixture(scope="session")
def postgres_url():
    return shared(postgres)


@pytest.fixture(scope="session")
def redis_url():
    return shared(redis)
