"""Starting `objectplay`, `dvc` and `python` as forks of a process that has imported their libraries.

Importing takes far longer than the tests' tiny jobs do. Each command is still a process of its own, with the
caller's arguments, environment, folder and streams. The program on the PATH stands in for it, passes SIGTERM
on, and takes it along when it is killed. Tests of how processes end start the real commands.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import traceback
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

MAINS = {"objectplay": "objectplay.cli", "dvc": "dvc.cli"}
PRELOADED = (
    "dvc.cli.parser dvc.repo.reproduce dvc.repo.index dvc.parsing dvc.commands.repro "
    "dvc.repo.status dvc.stage.run dvc_data.hashfile.checkout dvc_data.hashfile.state dvc.output dvc.rwlock "
    "scmrepo.git.backend.pygit2 pygit2 dvclive "
    "dulwich.porcelain torchvision torch._dynamo matplotlib.backends.backend_agg objectplay.cli "
    "objectplay.repro.run objectplay.report.single objectplay.training.engine.pretrain "
    "objectplay.pipeline.stages.scan objectplay.pipeline.stages.extract objectplay.pipeline.stages.shard "
    "objectplay.training.evaluation.evaluate"
)
CLIENT = """#!{python} -IS
import json, os, signal, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({address!r})
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(json.dumps([sys.argv, dict(os.environ), os.getcwd()]).encode() + b"\\n")
    signal.signal(signal.SIGTERM, lambda number, frame: server.send(bytes([number])))
    sys.exit(server.recv(1)[0])
"""


@contextmanager
def fork_server(environment):
    """Yields a folder to put first on the PATH."""
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen(64)
        for name in (*MAINS, "python"):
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


def _main(program):
    if program in MAINS:
        return import_module(MAINS[program]).main()
    _, *sys.argv = (argument for argument in sys.argv if argument != "-P")
    if sys.argv[0] == "-c":
        exec(sys.argv.pop(1), {"__name__": "__main__"})
    elif sys.argv[:2] == ["-m", "dvc"]:
        return import_module("dvc.cli").main(sys.argv[2:])
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
    return 0


def _run(descriptors, request):
    for target, descriptor in enumerate(descriptors):
        os.dup2(descriptor, target)
    sys.argv, environment, folder = request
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
    if sys.argv[1:2] == ["study"]:  # which starts DVC with it
        sys.executable = str(program.with_name("python"))
    try:
        status = _main(program.name)
    except SystemExit as end:
        status = end.code
    except BaseException:
        status = traceback.format_exc()
    if isinstance(status, str):
        print(status, file=sys.stderr)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(1 if isinstance(status, str) else status or 0)


def _supervise(connection):
    """The command is a second fork, as it may replace itself with torchrun."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    descriptors, request = socket.recv_fds(connection, 1, 3)[1], json.loads(connection.makefile().readline())
    if not (command := os.fork()):
        _run(descriptors, request)

    def pass_signals_on():
        with suppress(OSError):  # it has ended
            while number := connection.recv(1):
                os.kill(command, number[0])
            os.kill(command, signal.SIGKILL)

    threading.Thread(target=pass_signals_on, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.wait()[1])
    with suppress(OSError):
        connection.send(bytes([status % 256]))
    os._exit(0)


def _serve(listener):
    for name in PRELOADED.split():
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as connection:
            if not os.fork():
                _supervise(connection)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
