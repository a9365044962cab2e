"""torchrun's command line."""

import re

from clusterdash.cli.launchers.base import Invocation, Launcher, like, needless, only, refused
from clusterdash.errors import InputError
from clusterdash.hosts.read import THIS_MACHINE
from clusterdash.job import values
from clusterdash.job.options import Option, switch
from clusterdash.job.slurm import stands_for_srun

_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_GREP = "All output is kept: search it with `clusterdash logs --grep`."

FLAGS = [
    *map(like, ("nnodes", "nproc-per-node", "max-restarts", "node-rank", "master-addr", "master-port", "rdzv-id")),
    *map(like, ("role", "log-dir", "virtual-local-rank")),
    like("grace", "shutdown-timeout"),
    Option("rdzv-backend", "NAME", values.one_of("static", "c10d", "etcd", "etcd-v2"), "how launchers meet"),
    Option("rdzv-endpoint", "HOST:PORT", str, "where they meet; not needed with --hosts"),
    Option("rdzv-conf", "K=V,...", str, "timeouts and TLS files"),
    Option("local-addr", "ADDRESS", values.text, "the address that this host offers"),
    switch("standalone", "one host, this one"),
    switch("module", "run a module"),
    switch("no-python", "run the command as it is"),
    Option("redirects", "STREAMS", values.streams_by_rank, "keep these streams off the console"),
    Option("tee", "STREAMS", values.streams_by_rank, "but show these"),
    Option("local-ranks-filter", "RANKS", lambda value: values.ranks(value or "all"), "show only these local ranks"),
    needless("run-path", "", "each rank runs the script in an interpreter of its own"),
    needless("start-method", "NAME", "as in torchrun, it does not apply to scripts"),
    needless("monitor-interval", "S", "exits are noticed at once"),
    needless("log-line-prefix-template", "TEXT", "each line is labelled with its rank"),
    # Not our option of that name, which fails the job. At torchrun's, a finished host just leaves.
    needless("exit-barrier-timeout", "S", "the job goes on until its last rank has finished"),
    refused("print-completion", "Use `clusterdash completion`."),
    only("signals-to-handle", _SIGNALS, "SIGTERM and SIGINT stop the job; SIGUSR1 and SIGUSR2 are passed on."),
    only("event-log-handler", ["null"], "Read events.jsonl in the run directory."),
    only("logs-specs", ["default"], "Logs have one layout; choose its place with --log-dir."),
    refused("duplicate-stdout-filters", _GREP),
    refused("duplicate-stderr-filters", _GREP),
    refused("numa-binding", "Run the script under numactl, with --no-python and ${local_rank}."),
]


def translate(call: Invocation) -> None:
    given = call.given
    for flag in FLAGS:
        if (value := call.environ.get(f"PET_{flag.key.upper()}")) and flag.key not in given:
            try:
                given[flag.key] = flag.parse(value)
            except InputError as error:
                raise InputError(f"PET_{flag.key.upper()}: {error}") from None
    call.copy("nproc_per_node", "max_restarts", "rdzv_id", "rdzv_conf", "role", "log_dir", "virtual_local_rank")
    call.copy("redirects", "tee", "local_addr", grace="shutdown_timeout", local_ranks="local_ranks_filter")
    if call.words[1:2] == ["--"] and not call.separated:  # its parser drops the first
        del call.words[1]
    call.words = [re.sub(r"\$local_rank\b", "${local_rank}", word) for word in call.words]
    call.choose_interpreter()
    call.defaults.update(backend="torch", max_restarts=0)
    if python := call.environ.get("PYTHON_EXEC"):
        call.defaults["python"] = python
    if grace := call.environ.get("TORCH_ELASTIC_SHUTDOWN_TIMEOUT"):
        call.defaults["grace"] = values.seconds(grace)
    if call.hosts_are_ours:
        _from_one_place(call)
    else:
        call.defaults["nproc_per_node"] = call.ours.get("gpus", 1)
        _on_each_node(call)


def _from_one_place(call: Invocation) -> None:
    if call.given.get("node_rank"):
        raise InputError("clusterdash starts every host from here. Leave out --node-rank.")
    if call.given.get("standalone") and not call.hosts_are_to_come:
        call.say("--standalone is overridden: the job runs on the hosts that you named")
    if not call.given.get("standalone") or call.given.get("nnodes") != [1]:  # that only repeats --standalone
        call.copy("nnodes")
    if call.given.get("rdzv_endpoint"):
        call.say("--rdzv-endpoint is not needed: all hosts are started from here")
    call.copy_master()


def _on_each_node(call: Invocation) -> None:
    given = call.given
    backend, endpoint = given.get("rdzv_backend", "static"), given.get("rdzv_endpoint")
    if given.get("standalone") and given.get("nnodes", [1])[0] > 1:
        raise InputError("--standalone is one host. Leave it out, and name the hosts: clusterdash --hosts a,b torchrun")
    if given.get("standalone") or given.get("nnodes", [1])[-1] == 1:
        call.defaults["hosts"] = THIS_MACHINE
        if backend == "static" and not given.get("standalone"):  # else torchrun ignores these too
            call.copy("node_rank", "master_addr", "master_port")
            if endpoint:
                _meet_at(call, endpoint)
        return
    call.copy("nnodes")
    if not given.get("node_rank") and stands_for_srun(call.environ, given["nnodes"][0]):
        call.copy("master_port")  # all nodes are started from here, and nobody else would come to an endpoint
    elif backend != "static" and endpoint:
        call.settings["rdzv_endpoint"] = str(values.split_endpoint(("" if backend == "c10d" else "etcd://") + endpoint))
    elif endpoint or given.keys() & {"node_rank", "master_addr"}:
        call.settings["node_rank"] = given.get("node_rank", 0)
        call.copy("master_addr", "master_port")
        if endpoint:
            _meet_at(call, endpoint)
    else:  # on the Slurm allocation, if there is one
        call.copy("master_port")


def _meet_at(call: Invocation, endpoint: str) -> None:
    where = values.split_endpoint(endpoint)
    call.settings.update(master_addr=where.host, master_port=where.port)


LAUNCHER = Launcher(FLAGS, {"-m": "module", "-r": "redirects", "-t": "tee"}, translate)
