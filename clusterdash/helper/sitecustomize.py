"""The first code in each of the job's Pythons. It sets our hooks, and then steps out of sight.

Nothing here may ever break a rank, or make it slower. So a hook's code is loaded only when its module is imported.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import FrameType, ModuleType
    from typing import Any

FOLDER = "CLUSTERDASH_SITE"  # for a forked rank, which does not get here by PYTHONPATH
STACKS = "CLUSTERDASH_STACKS"
ERROR = "CLUSTERDASH_ERROR"  # the file for an uncaught exception; empty if Python ended without one
BARS = "CLUSTERDASH_BARS"  # the inodes of the pipes on which progress bars are to be drawn
CODE = "CLUSTERDASH_CODE"  # with --sync: the run's directory, and then others that hold the project's code
GUARD_MPI = "CLUSTERDASH_GUARD_MPI"
LAUNCHERS = "CLUSTERDASH_LAUNCHERS"  # set where a launcher's ranks are to become ours

# By module: the function in launchers.py or frameworks.py that is called with it, once it is imported.
_LAUNCHER_HOOKS = {
    "torch.distributed.launcher.api": "torchrun",
    "accelerate.utils.launch": "accelerate",
    "deepspeed.launcher.runner": "deepspeed",
}
_FRAMEWORK_HOOKS = {"jax.distributed": "jax", "mlx.core": "mlx", "horovod.common.basics": "horovod"}
_BAR_LIBRARIES = ("rich", "tqdm", "keras", "tf_keras")
# A variable that only the ranks of that launcher have. Scripts often set the better-known ones themselves.
FOREIGN_RANK = {
    "HOROVOD_GLOO_RENDEZVOUS_PORT": "horovodrun",
    "OMPI_COMM_WORLD_NODE_RANK": "mpirun",
    "SLURM_STEP_ID": "srun",
    "PMI_FD": "mpirun",
    "MLX_RANK": "mlx.launch",
}


def install(folder: str) -> None:
    for step in (_arm_stacks, _record_error, _draw_bars, _hook_imports, _use_own_code):
        try:  # noqa: SIM105
            step(folder)
        except Exception:
            pass


def _load(folder: str, name: str) -> Any:
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader(f"clusterdash_{name}", f"{folder}/{name}.py")
    module = type(sys)(loader.name)
    module.__file__ = loader.path
    loader.exec_module(module)
    return module


def _arm_stacks(folder: str) -> None:
    prefix = os.environ.pop(STACKS)
    _load(folder, "stacks").arm(prefix)


def _record_error(folder: str) -> None:
    """At exit, since programs replace sys.excepthook, and some look whether another has."""
    import atexit

    path, pid = os.environ.pop(ERROR), os.getpid()

    def record() -> None:
        try:
            error: Any = getattr(sys, "last_value", None)
            frames = getattr(error, "__traceback__", None)
            # A prompt or a test runner sets last_value too, but from a frame that has a caller.
            if frames and os.getpid() == pid and _is_outermost(frames.tb_frame):
                import traceback

                text = "".join(traceback.format_exception(type(error), error, frames))
                with open(path, "w", encoding="utf-8", errors="replace") as file:
                    file.write(text)
            elif error is None and os.getpid() == pid:
                open(path, "a").close()
        except BaseException:
            pass

    atexit.register(record)
    if os.access(path, os.F_OK):  # from an earlier Python of the same shell script
        os.unlink(path)


def _is_outermost(frame: FrameType) -> bool:
    return not frame.f_back or frame.f_back.f_code.co_name == "_run_as_main"  # of zygote.py


def _draw_bars(folder: str) -> None:
    """Only the libraries that draw bars are told of a terminal. Others would go on to ask it for its size or modes."""

    def isatty() -> bool:
        return str(sys._getframe(1).f_globals.get("__name__")).partition(".")[0] in _BAR_LIBRARIES

    pipes = os.environ.pop(BARS).split()
    for stream in (sys.stdout, sys.stderr):
        if str(os.fstat(stream.fileno()).st_ino) in pipes:
            stream.isatty = isatty  # type: ignore[method-assign]


def _use_own_code(folder: str) -> None:
    """An editable install or PYTHONPATH may name the user's directory, or another run's."""
    own, *others = os.environ[CODE].split("\n")

    def ours(path: str) -> str:
        for other in others:
            rest = path[len(other) + 16 * other.endswith(".") :]  # one that ends in a dot is followed by a run's key
            if path.startswith(other) and rest[:1] in ("", "/") and "/lib/python" not in rest:
                return own + rest if os.path.exists(own + rest) else path
        return path

    sys.path[:] = map(ours, sys.path)
    for name, module in sys.modules.items():
        if name.startswith("__editable__"):  # setuptools' finder
            moved = {package: ours(path) for package, path in module.MAPPING.items() if ours(path) != path}
            module.MAPPING.update(moved)
            # A multiprocessing worker that is not forked, as none is from Python 3.14 on, inherits only sys.path.
            sys.path += sorted({os.path.dirname(path) for path in moved.values()} - set(sys.path))


def _hook_imports(folder: str) -> None:
    def hook(file: str, function: str) -> Callable[[ModuleType], object]:
        return lambda module: getattr(_load(folder, file), function)(module)

    hooks = {name: hook("frameworks", function) for name, function in _FRAMEWORK_HOOKS.items()}
    if os.environ.pop(GUARD_MPI, None):
        hooks["mpi4py.MPI"] = hook("frameworks", "mpi4py")
    if LAUNCHERS in os.environ:
        if os.environ.get("PYTHON_EXEC", "").startswith(folder):  # only for a torchrun that has lost these hooks
            del os.environ["PYTHON_EXEC"]
        hooks.update({name: hook("launchers", function) for name, function in _LAUNCHER_HOOKS.items()})
        hooks["subprocess"] = lambda module: _pass_hooks_on(folder, module.Popen, "__init__")
        for name in ("system", "execv", "execve"):
            _pass_hooks_on(folder, os, name)
        if any(name in os.environ for name in FOREIGN_RANK):
            _load(folder, "launchers").foreign_rank(FOREIGN_RANK)
    for name in hooks.keys() & sys.modules.keys():
        hooks.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(hooks))


class _AfterImport:
    def __init__(self, hooks: Mapping[str, Callable[[ModuleType], object]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._hooks:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        execute = getattr(spec and spec.loader, "exec_module", None)

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)  # type: ignore[misc]
            if module.__name__ == name:
                self._hooks[name](module)

        if execute:
            spec.loader.exec_module = execute_and_hook
        return spec


def _pass_hooks_on(folder: str, owner: Any, name: str) -> None:
    """A tool may start its launcher as another program, which then needs our folder on its PYTHONPATH."""
    original = getattr(owner, name)

    def hooks_for(env: Mapping[Any, Any]) -> dict[str, str]:
        hooks = {"PYTHONPATH": os.pathsep.join(filter(None, (folder, os.fsdecode(env.get("PYTHONPATH", "")))))}
        if "PYTHON_EXEC" not in env and os.access(f"{folder}/python", os.X_OK):
            hooks["PYTHON_EXEC"] = f"{folder}/python"
        return hooks

    def start(*args: Any, **options: Any) -> Any:
        group = sys.modules.get("torch.distributed")
        if hasattr(group, "is_initialized") and group.is_initialized():  # type: ignore[union-attr]
            os.environ.pop(LAUNCHERS, None)  # this is a real rank, so what it launches is a job apart
        env = args[2] if name == "execve" and len(args) == 3 else options.get("env")
        if LAUNCHERS not in os.environ or (env is not None and LAUNCHERS not in env):
            return original(*args, **options)
        if env is not None:
            env = {**env, **hooks_for(env)}
            return original(*args[:2], env) if name == "execve" else original(*args, **{**options, "env": env})
        hooks = hooks_for(os.environ)
        for variable, value in hooks.items():
            os.putenv(variable, value)
        try:
            return original(*args, **options)
        finally:
            for variable in hooks:
                os.putenv(variable, os.environ[variable]) if variable in os.environ else os.unsetenv(variable)

    vars(start)["__wrapped__"] = original
    start.__module__, start.__name__, start.__qualname__ = "os", name, name  # so that os.system can still be pickled
    setattr(owner, name, start)


def _step_aside(here: str) -> None:
    """Take our folder off the search paths, and run the user's own sitecustomize."""
    sys.path[:] = [entry for entry in sys.path if entry != here]
    rest = [entry for entry in os.environ.pop("PYTHONPATH", here).split(os.pathsep) if entry != here]
    if rest:
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    install(os.path.dirname(__file__))
    _step_aside(os.path.dirname(__file__))
