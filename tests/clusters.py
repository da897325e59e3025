"""A real Dask scheduler and workers, each in a process of its own, on this machine's loopback only."""

import subprocess
import sys
from contextlib import contextmanager

from tests.buckets import free_ports
from tests.support import ENVIRONMENT


class Dask:
    def __init__(self, folder):
        self.folder, self.processes, (port,) = folder, [], free_ports(1)
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", f"--port={port}")

    def worker(self, *options, **variables):
        return self._start("worker", self.address, "--nthreads=1", "--no-nanny", *options, **variables)

    def _start(self, role, *options, **variables):
        command = [sys.executable, "-m", "dask", role, *options, "--host=127.0.0.1", "--no-dashboard"]
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            self.processes.append(
                subprocess.Popen(
                    [*command, "--dashboard-address=127.0.0.1:0"],
                    cwd=self.folder,
                    env=ENVIRONMENT | variables,
                    stdout=log,
                    stderr=log,
                )
            )
        return self.processes[-1]

    def wait_for_workers(self, count):
        from distributed import Client

        with Client(self.address, timeout=120) as client:
            client.wait_for_workers(count, timeout=120)


@contextmanager
def dask_cluster(folder, workers, **variables):
    folder.mkdir(exist_ok=True)
    cluster = Dask(folder)
    try:
        for _ in range(workers):
            cluster.worker(**variables)
        cluster.wait_for_workers(workers)
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
