"""The first code to run on a host: makes the modules that came with it importable, from memory."""

from __future__ import annotations

import gc
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType


_KEPT_IN_CACHE = 8  # for several versions of clusterdash and of Python


class MemoryImporter:
    def __init__(self, modules: dict[str, str | bytes], cache: str = "", is_unsaved: bool = False) -> None:
        self.modules = modules  # source text, or bytecode for this Python
        self._cache, self._is_unsaved = cache, is_unsaved

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        return type(sys.__spec__)(name, self, is_package=True)  # type: ignore[arg-type]  # spares importing importlib

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), vars(module))

    def get_code(self, name: str) -> CodeType:
        code = self.modules[name]
        if isinstance(code, str):
            code = self.modules[name] = marshal.dumps(compile(code, name, "exec", dont_inherit=True))
            self._is_unsaved = True
        return marshal.loads(code)  # type: ignore[no-any-return]

    def save(self) -> None:
        """Keep the modules for the next launch, as far as they are compiled."""
        import zlib

        if not self._is_unsaved or not os.path.isabs(self._cache):  # as for a user who has no home
            return
        folder, draft = os.path.dirname(self._cache), f"{self._cache}.{os.urandom(4).hex()}"
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            try:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    file.write(zlib.compress(marshal.dumps(dict(self.modules)), 0))  # only for its checksum
            except OSError:
                os.unlink(draft)
                return
            os.replace(draft, self._cache)
            self._is_unsaved = False
            ours = [f"{folder}/{name}" for name in os.listdir(folder) if name.startswith("agent-")]
            for path in sorted(ours, key=os.path.getmtime)[:-_KEPT_IN_CACHE]:
                os.unlink(path)
        except OSError:
            pass


def run(modules: dict[str, str | bytes], program: str, settings: str, cache: str, is_unsaved: bool) -> None:
    sys.meta_path.insert(0, importer := MemoryImporter(modules, cache, is_unsaved))
    gc.disable()  # imports make much work for it, and no garbage
    main = __import__(f"clusterdash.agent.{program}.main", fromlist=["main"]).main
    importer.save()
    gc.freeze()
    gc.enable()
    main(settings)


def run_helper(modules: dict[str, str | bytes]) -> None:
    """As helper.py, which is told a module's name. The user's code runs here next, so we leave no trace of ours."""
    importer = MemoryImporter(modules)
    sys.meta_path.insert(0, importer)
    main = __import__(f"clusterdash.helper.{sys.argv[1]}", fromlist=["main"]).main
    sys.meta_path.remove(importer)
    for name in modules:
        sys.modules.pop(name, None)
    main(sys.argv[2:])
