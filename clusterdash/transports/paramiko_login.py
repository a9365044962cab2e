"""Checking a host's key and logging in, with each question asked once for all hosts. All of it blocks."""

from __future__ import annotations

import contextlib
import io
import os
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import paramiko

from clusterdash.transports import known_hosts
from clusterdash.transports.base import Refusal, Refused
from clusterdash.transports.known_hosts import Key
from clusterdash.transports.ssh_config import expand_home

if TYPE_CHECKING:
    from clusterdash.protocol.control import PromptKind

SshConfig = Mapping[str, Any]  # as `ssh -G` names them
_DEFAULT_KEYS = ("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
_KNOWN_HOSTS = {"userknownhostsfile": "~/.ssh/known_hosts", "globalknownhostsfile": "/etc/ssh/ssh_known_hosts"}
_KEY_TYPES = (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey)
_TRIES = 3


class Logins:
    def __init__(self, ask: Callable[[PromptKind, str], str | None], key_text: str | None) -> None:
        self._ask, self._key_text = ask, key_text
        self._lock = threading.RLock()  # one question at a time
        self._keys: dict[tuple[str, bool], paramiko.PKey | None] = {}
        self._answers: dict[str, str] = {}  # those that a host has accepted
        self._wrong_answers = 0
        self._was_answered = False

    def _ask_secret(self, question: str, again: bool) -> str | None:
        reply = self._ask("secret", "That was wrong. " * again + question)
        self._was_answered |= reply is not None
        return reply

    def ask_again(self) -> None:
        """Without the lock, which a question may be holding."""
        self._wrong_answers = 0
        self._keys = {source: key for source, key in self._keys.copy().items() if key}

    def shake_hands(self, session: paramiko.Transport, config: SshConfig, timeout: float) -> None:
        name = config.get("hostkeyalias") or config["hostname"]
        name = name if int(config["port"]) == 22 or config.get("hostkeyalias") else f"[{name}]:{config['port']}"
        files = " ".join(config.get(key, default) for key, default in _KNOWN_HOSTS.items())
        known = known_hosts.load(tuple(map(expand_home, files.split())))
        expected, options = known.keys_of(name), session.get_security_options()
        kinds = {key.kind for key in expected}
        options.key_types = sorted(
            options.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in kinds
        )
        session.start_client(timeout=timeout)
        offered = session.get_remote_server_key()
        key, policy = (
            Key(offered.get_name(), offered.get_base64()),
            str(config.get("stricthostkeychecking", "ask")).lower(),
        )
        if key in known.revoked or (expected and key not in expected):
            remedy = f"If you expected that, remove the old key: ssh-keygen -R {name}"
            raise Refused(
                Refusal(f"its host key has {'been revoked' if key in known.revoked else 'changed'}", remedy, final=True)
            )
        if not expected:
            question = (
                f"{name} is not a known host. Its {key.kind} key has the fingerprint {offered.fingerprint}. Trust it?"
            )
            with self._lock:
                trusted = policy in ("accept-new", "no", "off", "false") or (
                    policy == "ask" and self._ask("confirm", question)
                )
                if not trusted:
                    remedy = "Check that, and accept it in the TUI or with ssh"
                    raise Refused(Refusal(f"its host key ({offered.fingerprint}) is not known", remedy, final=True))
                known.remember(name, key)

    def log_in(self, session: paramiko.Transport, config: SshConfig) -> None:
        user, methods = config["user"], ["publickey"]
        with contextlib.closing(self._identities(config)) as identities:
            for key in identities:
                methods = _try(lambda: session.auth_publickey(user, key)) or methods  # noqa: B023
                if session.is_authenticated() or "publickey" not in methods:
                    break
        if not session.is_authenticated() and methods == ["publickey"]:
            methods = _try(lambda: session.auth_none(user)) or methods
        if not session.is_authenticated() and {"password", "keyboard-interactive"} & set(methods):
            self._answer_questions(session, user, methods, config["hostname"])
        if not session.is_authenticated():
            remedy = "Check the user, and the key or password"
            if None in (key for (_, unlock), key in self._keys.copy().items() if unlock):
                remedy = "A key could not be unlocked. Check its passphrase"
            remedy += ". A password or passphrase is asked for only at a terminal" * (not self._was_answered)
            raise Refused(
                Refusal(f"the login of {user} was refused (it takes: {', '.join(methods)})", remedy, final=True)
            )

    def _answer_questions(self, session: paramiko.Transport, user: str, methods: list[str], host: str) -> None:
        def attempt(fresh: bool, again: bool = False) -> bool:
            given: dict[str, str] = {}

            def answer(question: str) -> str:
                known = None if fresh else self._answers.get(f"{user} {question}")
                reply = (
                    known
                    if known is not None
                    else self._ask_secret(f"({user}@{host}, and the other hosts) {question}", again and not given)
                )
                if reply is None:
                    self._wrong_answers = _TRIES
                given[f"{user} {question}"] = reply or ""
                return reply or ""

            if "keyboard-interactive" in methods:
                _try(
                    lambda: session.auth_interactive(
                        user, lambda _, __, fields: [answer(text.strip()) for text, _ in fields]
                    )
                )
            # Without PAM, sshd offers keyboard-interactive and then asks nothing.
            if (
                not given
                and "password" in methods
                and not session.is_authenticated()
                and (password := answer("Password:"))
            ):
                _try(lambda: session.auth_password(user, password, fallback=False))
            if session.is_authenticated():
                self._answers.update(given)
            return session.is_authenticated()

        # Until one host has accepted an answer, no other gets it: a typing slip must not be repeated on them all.
        with self._lock:
            proven = any(question.startswith(f"{user} ") for question in self._answers)
            while not proven and self._wrong_answers < _TRIES and not attempt(True, self._wrong_answers > 0):
                self._wrong_answers += 1
        if proven and not attempt(fresh=False):
            with self._lock:  # this host has a password of its own, or wants a new one-time code
                if self._wrong_answers < _TRIES and not attempt(fresh=True):
                    self._wrong_answers += 1

    def _identities(self, config: SshConfig) -> Generator[paramiko.PKey, None, None]:
        """Those that need no question first."""
        paths: Sequence[str] = [expand_home(path) for path in config.get("identityfile") or _DEFAULT_KEYS]
        sources = [*([""] if self._key_text else []), *filter(os.path.isfile, paths)]
        yield from filter(None, (self._key(source, unlock=False) for source in sources))
        if os.environ.get("SSH_AUTH_SOCK"):
            listed = _public_keys(paths) if config.get("identitiesonly") == "yes" else None
            with contextlib.suppress(paramiko.SSHException), contextlib.closing(paramiko.Agent()) as agent:
                yield from (key for key in agent.get_keys() if listed is None or key.get_base64() in listed)
        yield from filter(
            None, (self._key(source, unlock=True) for source in sources if not self._key(source, unlock=False))
        )

    def _key(self, path: str, unlock: bool) -> paramiko.PKey | None:
        """The empty path stands for the key that was given as text."""
        with self._lock:
            if (path, unlock) not in (keys := self._keys):
                keys[path, unlock] = self._load(path, unlock)
            return keys[path, unlock]

    def _load(self, path: str, unlock: bool) -> paramiko.PKey | None:
        text = self._key_text or ""
        if path:
            with open(path, errors="replace") as file:
                text = file.read()
        try:
            key = _parse(text, None)
            if not key and not path:
                remedy = "Give the whole text of a private key, from its BEGIN line to its END line"
                raise Refused(Refusal("the key that was given as text cannot be read", remedy, final=True))
        except paramiko.PasswordRequiredException:
            key = None
            for tries in range(_TRIES if unlock else 0):
                phrase = self._ask_secret(f"Passphrase for {path or 'the given key'}:", tries > 0)
                if not phrase or (key := _parse(text, phrase)):
                    break
        if key and path and os.path.isfile(f"{path}-cert.pub"):
            key.load_certificate(f"{path}-cert.pub")
        return key


def _public_keys(paths: Sequence[str]) -> set[str]:
    words: set[str] = set()
    for path in paths:
        with contextlib.suppress(OSError), open(path.removesuffix(".pub") + ".pub", errors="replace") as file:
            words.update(file.read().split())
    return words


def _parse(text: str, passphrase: str | None) -> paramiko.PKey | None:
    for kind in _KEY_TYPES:
        try:
            return kind.from_private_key(io.StringIO(text.strip() + "\n"), passphrase)
        except paramiko.PasswordRequiredException:
            raise
        except (paramiko.SSHException, ValueError, IndexError):
            continue
    return None


def _try(method: Callable[[], list[str]]) -> list[str]:
    """The methods that the server would take next, if it says."""
    try:
        return method()
    except paramiko.BadAuthenticationType as refusal:
        return list(refusal.allowed_types)
    except paramiko.AuthenticationException:
        return []
