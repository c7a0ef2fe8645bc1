"""A throwaway SeaweedFS: S3, and an Iceberg REST catalog over its table bucket."""

import json
import signal
import socket
import subprocess
from urllib.error import URLError
from urllib.request import urlopen

from support.paths import fetched_server
from support.server import HOST, Server, free_port

BUCKET = "lake"
ACCESS_KEY = "tester"


def _port_pair(taken: set[int]) -> int:
    """Each of its servers also listens 10000 higher, which is to be below the ephemeral range."""
    while True:
        port = free_port() - 10000
        with socket.socket() as probe:
            if not {port, port + 10000} & taken and probe.connect_ex((HOST, port)) != 0:
                taken |= {port, port + 10000}
                return port


class SeaweedServer(Server):
    """`port` is the catalog's."""

    stop_signal = crash_signal = signal.SIGKILL

    def __init__(self) -> None:
        super().__init__()
        self._program = str(fetched_server("seaweedfs"))
        taken: set[int] = set()
        self.port, self.s3_port, *self._ports = (_port_pair(taken) for _ in range(5))

    def _initialise(self) -> None:
        key = {"accessKey": ACCESS_KEY, "secretKey": self.password}
        actions = ["Admin", "Read", "Write", "List"]
        identity = {"name": "test", "credentials": [key], "actions": actions}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def _command(self) -> list[str]:
        master, volume, filer = self._ports
        options = (
            f"-dir={self.folder} -ip={HOST} -ip.bind={HOST} -master.telemetry=false"
            f" -master.port={master} -volume.port={volume} -filer.port={filer}"
            " -master.volumeSizeLimitMB=64 -volume.max=100 -volume.preStopSeconds=0 -filer -s3"
            f" -s3.port={self.s3_port} -s3.port.iceberg={self.port} -s3.config=s3.json"
        )
        return ["setpriv", "--pdeathsig=KILL", self._program, "server", *options.split()]

    def _answers(self) -> bool:
        try:
            urlopen(f"http://{HOST}:{self.port}/v1/config").close()
        except (URLError, ConnectionError):
            return False
        subprocess.run(
            [self._program, "shell", f"-master={HOST}:{self._ports[0]}"],
            input=f"s3tables.bucket -create -name {BUCKET} -account 000000000000\n".encode(),
            capture_output=True,
            check=True,
        )
        return True
