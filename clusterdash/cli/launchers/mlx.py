"""mlx.launch's command line."""

import os

from clusterdash.cli import flags
from clusterdash.cli.launchers import Answered
from clusterdash.cli.launchers.base import Invocation, Launcher, like, needless
from clusterdash.errors import InputError
from clusterdash.job import values
from clusterdash.job.build import default_python, mlx_backend
from clusterdash.job.options import Option, switch

FLAGS = [
    *map(
        like, ("hosts", "hostfile", "env", "verbose", "starting-port", "connections-per-ip", "cwd", "mpi-arg", "python")
    ),
    like("master-port", "nccl-port"),
    Option("backend", "NAME", values.one_of("ring", "mpi", "nccl", "jaccl", "jaccl-ring"), "default: the hostfile's"),
    Option("repeat-hosts", "N", values.whole_number(1, 1024), "ranks for each of --hosts"),
    switch("print-python", "print the interpreter that the ranks would get"),
    needless("no-verify-script", "", "the script is looked for on the hosts, not here"),
]


def translate(call: Invocation) -> None:
    given = call.given
    if given.get("print_python"):
        raise Answered(default_python(call.environ))
    call.copy("verbose", "starting_port", "connections_per_ip", "cwd", "mpi_arg", "python", "backend")
    call.copy("hostfile" if "hostfile" in given else "hosts", master_port="nccl_port")
    if not call.hosts_are_ours and not given.keys() & {"hosts", "hostfile"}:
        # mlx.launch would take these from after the script. We never do, and running locally instead would be wrong.
        if not call.separated and flags.value_in(call.words, ("--hosts", "--hostfile")):
            raise InputError("put --hosts and --hostfile before the script. If they are its own, put -- before it.")
        call.defaults["hosts"] = "127.0.0.1"
    call.settings["repeat"] = given.get("repeat_hosts", 1)
    call.settings["env"] = [setting if "=" in setting else setting + "=" for setting in given.get("env", ())]
    call.defaults["default_backend"] = mlx_backend()
    if "python" in given and call.words and not os.path.basename(call.words[0]).startswith("python"):
        call.settings["use_python"] = True


LAUNCHER = Launcher(FLAGS, {"-n": "repeat-hosts", "-p": "starting-port"}, translate)
