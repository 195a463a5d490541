"""A real `chroma run` on loopback."""

import subprocess
import sys
import time
from pathlib import Path

import httpx2

from critgraph.models.serving import free_ports


class ChromaServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_ports(1)[0]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [Path(sys.executable).with_name("chroma"), "run", "--path", self.folder, "--host", "127.0.0.1"]
        self.process = subprocess.Popen([*command, "--port", str(self.port)], stdout=subprocess.DEVNULL)
        for _ in range(600):
            try:
                httpx2.get(f"{self.url}/api/v2/heartbeat")
                return
            except httpx2.TransportError:
                time.sleep(0.1)
        self.stop()
        raise TimeoutError("Chroma's server did not start")

    def stop(self):
        self.process.terminate()
        self.process.wait()
