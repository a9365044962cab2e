"""The shell script that starts an agent's container on a host, or enters it again.

It needs no Python there. The agent is the container's main process, so the runtime removes the container when it ends.
"""

from __future__ import annotations

import shlex

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.hosts.mounts import split_mount
from clusterdash.protocol.wire import HELLO
from clusterdash.system.trees import is_within
from clusterdash.text import quote_path

_SCRATCH = ("/tmp", "/var/tmp")
_USER_BASE = "/tmp/python-user"  # where pip installs, since the image is read-only

# `say` sends one line to providers/containers.py.
_CHOOSE_RUNTIME = r"""
say() { printf '%s\n' "$hello$*" || exit; }
has() { command -v "$1" >/dev/null; }
fail() { say "$1" "$(printf %s "$2" | tr '\n' '\t')"; exit; }
say alive
PATH=$PATH:/usr/local/bin:/snap/bin
# Not by whether Docker answers: if it is down for a moment, its container must not be looked for in Podman.
if [ -z "$runtime" ]; then
  runtime=docker
  has podman && ! { has docker && [ "$DOCKER_HOST" -o -w /var/run/docker.sock ]; } && runtime=podman
fi
has $runtime || fail no-runtime
[ $runtime = docker ] && labelled=,volume-label=$label || labelled=
find_ours() {
  found=$($runtime ps -a --filter "label=$label" --format '+{{.ID}} {{.Status}}' 2>&1 </dev/null) ||
    fail no-service "$found"
}
"""

_ENTER_AGAIN = r"""
find_ours
if [ "$found" ]; then
  for id in $(printf '%s\n' "$found" | sed -n 's/^+\([^ ]*\) Up.*/\1/p'); do
    exec $runtime exec -i "$id" /bin/sh -c "$inside"
  done
  for id in $(printf '%s\n' "$found" | sed -n 's/^+\([^ ]*\) .*/\1/p'); do
    $runtime rm -f -v "$id" >/dev/null 2>&1 </dev/null
  done
fi
# After a crash, Docker removes the container but not its volumes.
[ $runtime = podman ] || for filter in "label=$label" "name=$container-"; do
  for volume in $(docker volume ls -q -f "$filter"); do docker volume rm "$volume"; done
done >/dev/null 2>&1 </dev/null
[ -z "$returning" ] || fail gone
"""

# The empty lines show that the host is up, and end the pull once nobody reads them.
_PULL = r"""
nl='
'
wanted='{{.RootFS.Layers}}{{range $path, $_ := .Config.Volumes}}'$nl'{{$path}}{{end}}'
inspect() { about=$($runtime image inspect -f "$wanted" "$image" 2>/dev/null </dev/null); }
inspect || {
  find_ours
  ( trap '' PIPE
    $runtime pull "$image" 2>&1 & pull=$!
    ( while echo; do sleep 1 >&-; done; kill $pull ) & ticker=$!
    wait $pull; kill $ticker
  ) </dev/null 2>/dev/null | while IFS= read -r line; do say pull "$line"; done
  inspect || fail no-image
}
say image "${about%%"$nl"*}"
"""

_DEFAULTS = r"""
uid=$(id -u) user=${USER:-$(id -un)} rootless=
if [ "$uid" != 0 ] && [ $runtime = podman ]; then
  rootless=1
  set -- "$@" --annotation run.oci.keep_original_groups=1
elif [ "$uid" != 0 ] && [ "$DOCKER_HOST" -o -S "$XDG_RUNTIME_DIR/docker.sock" ]; then
  case $(docker info -f '{{.SecurityOptions}}' 2>/dev/null </dev/null) in *rootless*) rootless=1 ;; esac
fi
data=${XDG_DATA_HOME:-$HOME/.local/share} && own=$data/clusterdash && home=$own/home
# If it cannot be made, the container's home is read-only too. In /tmp, what a job saved there would be lost.
if [ -d "$home" ] || { mkdir -p "$own" && mkdir -p -m 700 "$home"; } 2>/dev/null; then
  set -- "$@" -v "$own:$own" -e "CLUSTERDASH_DATA_HOME=$data"
else
  say no-home "$home"
fi
if [ -z "$rootless" ]; then
  gid=$(id -g)
  set -- "$@" --user "$uid:$gid"
  for group in $(id -G); do set -- "$@" --group-add "$group"; done
  if [ "$uid" != 0 ] && [ -d "$home" ]; then
    [ -s "$own/passwd" ] || printf '%s\n' root:x:0:0::/root:/bin/sh "$user:x:$uid:$gid::$home:/bin/sh" >"$own/passwd"
    set -- "$@" -v "$own/passwd:/etc/passwd:ro"
  fi
fi
case $cwd in
  '') ;;
  '~'|'~/'*) [ ! -d "$HOME${cwd#?}" ] || {
    mkdir -p "$home${cwd#?}" 2>/dev/null
    set -- "$@" -v "$HOME${cwd#?}:$home${cwd#?}"
  } ;;
  *) [ ! -d "$cwd" ] || set -- "$@" -v "$cwd:$cwd" ;;
esac

memory=4194304 capabilities=0
if [ -r /proc/meminfo ]; then
  read -r _ memory _ </proc/meminfo
  while read -r name value; do [ "$name" != CapBnd: ] || capabilities=0x$value; done </proc/self/status
fi
# Without CAP_SYS_RESOURCE, asking for more than this login's own limits would fail the start.
if [ ! -r /proc/meminfo ] || [ -z "$rootless" -a $((capabilities >> 24 & 1)) = 1 ]; then
  set -- "$@" --ulimit memlock=-1:-1
else
  while read -r _ name _ third hard _; do
    case $runtime:$name in
      *:locked) name=memlock ;;
      podman:open) name=nofile ;;
      podman:processes) name=nproc hard=$third ;;
      *) continue ;;
    esac
    [ "$hard" != unlimited ] || hard=-1
    set -- "$@" --ulimit "$name=$hard:$hard"
  done </proc/self/limits
fi
set -- "$@" --shm-size "${memory}k" --cap-add IPC_LOCK

if [ $runtime = docker ]; then
  set -- "$@" --init
  [ ! -e /dev/nvidiactl ] || set -- "$@" --gpus all
else
  set -- "$@" --http-proxy=false --image-volume ignore
  [ "$rootless" -a ! -e /sys/fs/cgroup/cgroup.controllers ] || set -- "$@" --pids-limit -1
  # Podman's init is a package of its own. Without it, our shell is the first process, and reaps orphans.
  if has catatonit || [ -x /usr/libexec/podman/catatonit ]; then set -- "$@" --init; fi
  [ ! -e /dev/nvidiactl ] || set -- "$@" --device nvidia.com/gpu=all
fi
[ ! -e /dev/kfd ] || set -- "$@" --device /dev/kfd --device /dev/dri
[ ! -d /dev/infiniband ] || set -- "$@" --device /dev/infiniband
for name in CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES NCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME; do
  eval "[ -z \"\${$name+set}\" ]" || set -- "$@" -e $name
done
"""

# What a job writes to an image's VOLUME would be deleted with the container. Docker makes only a named volume
# read-only, and does not remove such a one, so a process of ours waits to do that.
_IMAGE_VOLUMES = r"""
about=$about$nl named= count=0
while about=${about#*"$nl"}; [ "$about" ] && [ $runtime = docker ]; do
  path=${about%%"$nl"*} && path=/${path#/} && path=${path%/}
  for word; do case $word in *,dst="$path",* | *:"$path" | *:"$path":ro) continue 2 ;; esac; done
  count=$((count + 1)) && named="$named $container-$$-$count"
  set -- "$@" -v "$container-$$-$count:$path:ro"
done
[ -z "$named" ] || { $(command -v setsid) sh -c '
  while kill -0 $0; do sleep 1; done
  for volume in $2; do
    for pause in 1 2 4 8 16 32; do docker wait $1; docker volume rm $volume && break; sleep $pause; done
  done' $$ "$container-$$" "$named" </dev/null >/dev/null 2>&1 & }
"""

# No log driver: the agent's messages hold the job's secrets. setsid: a client that is killed between creating the
# container and starting it would leave it behind.
_RUN = r"""
{ said=$($(command -v setsid) $runtime run -i --rm --sig-proxy=false --log-driver none --no-healthcheck \
    --name "$container-$$" --label "$label" --network host --read-only --security-opt label=disable \
    -e "HOME=$home" -e "USER=$user" -e "LOGNAME=$user" -e "PYTHONUSERBASE=$user_base" \
    -e "CLUSTERDASH_IMAGE=$image" "$@" --entrypoint /bin/sh "$image" -c "$inside" 2>&1 >&3 3>&-)
} 3>&1 || fail no-start "$said"
"""


def around(inside: str, settings: ConnectionSettings, host: Host, tag: str, returning: bool, is_first: bool) -> str:
    """The script that runs `inside` in the container of the agent `tag`. If `is_first`, there is none to look for."""
    mounts, cwd = [split_mount(mount) for mount in settings.mounts], host.cwd or settings.cwd
    targets = {mount.target for mount in mounts}
    is_mounted = cwd == "/" or is_within(cwd[1:], {target[1:] for target in targets})
    variables = {
        "hello": HELLO,
        "runtime": settings.container_runtime or "",
        "image": settings.image or "",
        "container": f"clusterdash-{tag}",
        "label": f"clusterdash.agent={tag}",
        "returning": "1" * returning,
        "cwd": "" if is_mounted else cwd,
        "user_base": _USER_BASE,
        "inside": f"PATH=$PATH:{_USER_BASE}/bin; {inside}",
    }
    given = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    scratch = [path for path in _SCRATCH if path not in {*targets, cwd}]
    volumes = ["set --", *(f'set -- "$@" --mount "type=volume,dst={path}$labelled"' for path in scratch)]
    for source, target, read_only in mounts:
        path = quote_path(source)
        volumes.append(f"[ -e {path} ] || fail no-source {shlex.quote(source)}")
        volumes.append(f'set -- "$@" -v {path}:{shlex.quote(target)}{":ro" * read_only}')
    find = [_CHOOSE_RUNTIME] if is_first else [_CHOOSE_RUNTIME, _ENTER_AGAIN]
    # In braces, so that the shell has read all of it before the container reads the same stdin.
    return "\n".join(["{", *given, *find, *volumes, _PULL, _DEFAULTS, _IMAGE_VOLUMES, _RUN, "exit; }\n"])
