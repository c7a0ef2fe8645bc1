"""A throwaway PgBouncer in front of one database."""

import os
import pwd
import shutil
import signal
import socket
from dataclasses import replace

from support.postgres import Database
from support.server import HOST, Server


class Pooler(Server):
    stop_signal = crash_signal = signal.SIGKILL

    def __init__(self, behind: Database, **settings: str) -> None:
        super().__init__()
        self.database = replace(behind, port=self.port)  # the same one, through the pool
        self._behind = behind
        self._settings = {
            "listen_addr": HOST,
            "listen_port": str(self.port),
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users.txt",
            **settings,
        }
        # PgBouncer refuses to run as root.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def _initialise(self) -> None:
        behind = self._behind
        lines = ["[databases]", f"{behind.name} = host={HOST} port={behind.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in self._settings.items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.folder / "users.txt").write_text(f'"{behind.user}" "{behind.password}"\n')
        if self._account:
            for path in (self.folder, *self.folder.iterdir()):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)

    def _command(self) -> list[str]:
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            raise RuntimeError("PgBouncer is not installed: run tools/install-packages.sh test")
        command = ["setpriv", "--pdeathsig=KILL"]
        if self._account:
            uid, gid = self._account.pw_uid, self._account.pw_gid
            command += [f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
        return [*command, program, "pgbouncer.ini"]

    def _answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0
