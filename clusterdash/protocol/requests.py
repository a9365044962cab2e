"""All that an agent can be asked, each with the types of its arguments and of its result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from clusterdash.protocol import facts, orders

Order = TypeVar("Order")
Result = TypeVar("Result")


class Request(Generic[Order, Result]):
    def __init__(self, name: str, *, stable: bool = False) -> None:
        """An agent of any version takes a `stable` request. No other is ever sent to one of another version."""
        self.name, self.stable = name, stable

    def __call__(self, order: Order) -> Call[Result]:
        return Call(self.name, self.stable, order)


class Call(Generic[Result]):
    """A request with its arguments, ready to be sent."""

    def __init__(self, name: str, stable: bool, order: Any) -> None:
        self.name, self.stable, self.order = name, stable, order

    def __repr__(self) -> str:
        return f"<{self.name} request>"  # the arguments may hold secrets


# Any host, with or without a job.
FACTS: Request[orders.Facts, facts.HostFacts] = Request("facts")
COUNT_GPUS: Request[orders.Nothing, int] = Request("count_gpus")
GPUS: Request[orders.Gpus, facts.Gpus] = Request("gpus")
RELEASE_GPUS: Request[orders.ReleaseGpus, None] = Request("release_gpus")
SAMPLE: Request[orders.Nothing, None] = Request("sample")
TIME: Request[orders.Nothing, float] = Request("time")
SHELL: Request[orders.Shell, tuple[int, str]] = Request("shell")
CHECKUP: Request[orders.Checkup, facts.Checkup] = Request("checkup")
SURVEY: Request[orders.Nothing, facts.Readings] = Request("survey")
END_PROCESS: Request[orders.EndProcess, None] = Request("end_process")
WRITE_FILE: Request[orders.WriteFile, None] = Request("write_file")
QUIT: Request[orders.Nothing, None] = Request("quit", stable=True)

# Getting ready for a job.
SET_UP: Request[orders.SetUp, None] = Request("set_up")
INSPECT: Request[orders.Inspect, facts.Paths] = Request("inspect")
KEEP: Request[orders.Keep, None] = Request("keep")
PRELOAD: Request[orders.Preload, str | None] = Request("preload")
SYNC_PLAN: Request[orders.SyncPlan, facts.SyncPlan] = Request("sync_plan")
SYNC_PUT: Request[orders.SyncPut, None] = Request("sync_put")
SYNC_OFFER: Request[orders.OfferOutputs, int] = Request("sync_offer")
SYNC_FETCH: Request[orders.SyncFetch, list[str]] = Request("sync_fetch")
SYNC_FINISH: Request[orders.Nothing, None] = Request("sync_finish")
SYNC_LEAVE: Request[orders.Nothing, None] = Request("sync_leave")

# What runs have written.
LIST_OUTPUTS: Request[orders.ListOutputs, facts.Outputs] = Request("list_outputs")
READ_OUTPUTS: Request[orders.ReadOutputs, list[bool]] = Request("read_outputs")
DIGEST_OUTPUT: Request[orders.DigestOutput, str | None] = Request("digest_output")
OFFER_OUTPUTS: Request[orders.OfferOutputs, int] = Request("offer_outputs")
FETCH_OUTPUTS: Request[orders.FetchOutputs, list[str]] = Request("fetch_outputs")
SAMPLE_OUTPUTS: Request[orders.SampleOutputs, dict[str, str]] = Request("sample_outputs")

# Other hosts.
BEACON: Request[orders.Nothing, facts.Beacon] = Request("beacon")
PROBE: Request[orders.Probe, dict[str, facts.Reached]] = Request("probe")
RESERVE_PORTS: Request[orders.ReservePorts, list[int]] = Request("reserve_ports")
STATIC_START: Request[orders.StaticStart, facts.StaticGroup] = Request("static_start")
WATCH: Request[orders.Watch, bool] = Request("watch")
ARM: Request[orders.Arm, None] = Request("arm")
RESUME: Request[orders.Resume, None] = Request("resume")
FORGET: Request[orders.Forget, None] = Request("forget")

# Ranks.
START: Request[orders.Start, None] = Request("start")
KEPT_WRAPPER: Request[orders.Nothing, facts.KeptWrapper | None] = Request("kept_wrapper")
START_STAGE: Request[orders.StartStage, None] = Request("start_stage")
ANSWER_LAUNCHER: Request[orders.AnswerLauncher, None] = Request("answer_launcher")
END_WRAPPER: Request[orders.EndWrapper, None] = Request("end_wrapper")
RELAY: Request[orders.Relay, None] = Request("relay")
STACKS: Request[orders.Nothing, dict[str, facts.Stack]] = Request("stacks")
PROFILE: Request[orders.Profile, dict[str, facts.Profile]] = Request("profile")
STDIN: Request[orders.Stdin, None] = Request("stdin", stable=True)
SIGNAL: Request[orders.Signal, None] = Request("signal", stable=True)
STOP: Request[orders.Stop, None] = Request("stop", stable=True)
