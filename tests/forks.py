"""Starting `objectplay` and `dvc` as forks of a process that has imported their libraries.

Importing takes far longer than the tests' tiny jobs do. Each command is still a process of its own, with the
caller's arguments, environment, folder and streams. Tests that signal a command start the real one.
"""

import atexit
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import traceback
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

MAINS = {"objectplay": "objectplay.cli", "dvc": "dvc.cli"}
PRELOADED = (
    "dvc.cli.parser dvc.repo.reproduce dvc.repo.index dvc.parsing scmrepo.git.backend.pygit2 pygit2 dvclive "
    "dulwich.porcelain torchvision torch._dynamo matplotlib.backends.backend_agg objectplay.cli "
    "objectplay.repro.run objectplay.report.single objectplay.training.engine.pretrain "
    "objectplay.pipeline.stages.scan objectplay.pipeline.stages.extract objectplay.pipeline.stages.shard "
    "objectplay.training.evaluation.evaluate"
)
CLIENT = """#!{python} -IS
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({address!r})
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(json.dumps([sys.argv, dict(os.environ), os.getcwd()]).encode() + b"\\n")
    sys.exit(server.recv(1)[0])
"""


@contextmanager
def fork_server(environment):
    """Yields a folder to put first on the PATH."""
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen(64)
        for name in MAINS:
            Path(folder, name).write_text(CLIENT.format(python=sys.executable, address=address))
            Path(folder, name).chmod(0o755)
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        server = subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()])
        listener.close()
        try:
            yield folder
        finally:
            server.kill()
            server.wait()


def _run(connection):
    for target, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    sys.argv, environment, folder = json.loads(connection.makefile().readline())
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    if other_code := environment.get("PYTHONPATH"):
        sys.path[:0] = other_code.split(os.pathsep)
        for name in [name for name in sys.modules if name.startswith("objectplay")]:
            del sys.modules[name]
    program, get_path = Path(sys.argv[0]), sysconfig.get_path  # a study puts the scripts' folder first
    sysconfig.get_path = lambda name, *more: (
        str(program.parent) if name == "scripts" else get_path(name, *more)
    )
    try:
        status = import_module(MAINS[program.name]).main()
    except SystemExit as end:
        status = end.code
    except BaseException:
        status = traceback.format_exc()
    if isinstance(status, str):
        print(status, file=sys.stderr)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(1 if isinstance(status, str) else status or 0)


def _serve(listener):
    for name in PRELOADED.split():
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as connection:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                if not os.fork():  # a second time, as the command may replace itself with torchrun
                    _run(connection)
                connection.send(bytes([os.waitstatus_to_exitcode(os.wait()[1]) % 256]))
                os._exit(0)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
