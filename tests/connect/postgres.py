"""A real PostgreSQL on loopback, set up for logical replication."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from chronograph.broker.ports import HOST, free_ports
from tests.connect.programs import require
from tests.support.workers import eventually

USER = "mirror"
PASSWORD = "correct-horse-battery"


class Postgres:
    def __init__(self, programs):
        self.programs = programs
        self.port = free_ports(1)[0]

    def psql(self, sql):
        command = [self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", HOST, "-p", str(self.port)]
        environment = {"PGUSER": USER, "PGPASSWORD": PASSWORD, "PGDATABASE": "postgres", "PGCLIENTENCODING": "UTF8"}
        return subprocess.run(command, input=sql, env=environment, capture_output=True, encoding="utf-8")

    def __call__(self, sql):
        done = self.psql(sql)
        assert done.returncode == 0, done.stderr
        return [tuple(line.split("|")) for line in done.stdout.splitlines()]


@contextmanager
def running_postgres():
    initdb = require("initdb", "install PostgreSQL's server", Path("/usr/lib/postgresql").glob("*/bin"))
    database = Postgres(Path(initdb).resolve().parent)
    # PostgreSQL refuses root, and no other user can enter pytest's own folders.
    with TemporaryDirectory(prefix="chronograph-postgres-") as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        create = ["-D", "data", "-U", USER, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
        subprocess.run([initdb, *create, "--no-sync"], check=True, **options)
        serve = ["-D", "data", "-h", HOST, "-p", str(database.port), "-k", "", "-F", "-c", "wal_level=logical"]
        with subprocess.Popen([database.programs / "postgres", *serve], **options) as server:
            try:
                eventually(lambda: database.psql("select 1").returncode == 0, what="PostgreSQL's start")
                yield database
            finally:
                server.send_signal(signal.SIGQUIT)
