import os
import shlex
from collections.abc import Iterable
from pathlib import Path

import click

from ..core.errors import invalid
from ..service.program import IS_EXECUTABLE, lasting_command
from ..service.settings import FILE_NAME, Settings, variable_for
from .operator import data_dir_option, settings

_UNIT = """\
[Unit]
Description=Ryvna
{order}

[Service]
{service}
# For secrets. %E is /etc, or ~/.config for a user's unit.
EnvironmentFile=-%E/ryvna.env
Restart=on-failure
RestartSec=5
# Ryvna ends its own subprocesses.
KillMode=mixed
TimeoutStopSec=15
UMask=0077

# No MemoryDenyWriteExecute: Node.js, which many gateway servers run on, compiles as it runs.
NoNewPrivileges=yes
LockPersonality=yes
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM
{confinement}
[Install]
WantedBy={target}
"""
# A user's manager can set these up only on some systems, and elsewhere the unit would not start.
_CONFINEMENT = """\
CapabilityBoundingSet={capabilities}
AmbientCapabilities={capabilities}
PrivateDevices=yes
PrivateTmp=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths={writable}

# The home folder is read-only, so the executable, npx and uvx unpack here.
CacheDirectory=ryvna
CacheDirectoryMode=0700
Environment=XDG_CACHE_HOME=%C/ryvna npm_config_cache=%C/ryvna/npm UV_TOOL_DIR=%C/ryvna/uv-tools
Environment=RYVNA_UNPACK_DIR=%C/ryvna/program
"""
_HIDDEN_BY_PRIVATE_TMP = ("/tmp", "/var/tmp")
_FIRST_OPEN_PORT = 1024


@click.command()
@click.option("--user", "for_user", is_flag=True, help="For `systemctl --user`, which confines it less.")
@data_dir_option
def service(for_user: bool) -> None:
    """Print a systemd unit that runs this installation as you."""
    if os.name != "posix":
        raise invalid("systemd runs only on Linux.")
    chosen = settings()
    command = lasting_command("serve", "--data-dir", chosen.data_dir)
    click.echo(_user_unit(chosen, command) if for_user else _system_unit(chosen, command), nl=False)
    for note in _notes(chosen, for_user):
        click.echo(f"Note: {note}", err=True)


def _user_unit(chosen: Settings, command: list[str]) -> str:
    lines = _running(chosen, command)
    if IS_EXECUTABLE and (folder := os.environ.get("RYVNA_UNPACK_DIR")):
        lines.append(f"Environment={_quoted([f'RYVNA_UNPACK_DIR={Path(folder).absolute()}'])}")
    return _UNIT.format(order="", service="\n".join(lines), confinement="", target="default.target")


def _system_unit(chosen: Settings, command: list[str]) -> str:
    import pwd

    backups = [chosen.backup_dir] if chosen.backup_dir else []
    confinement = _CONFINEMENT.format(
        capabilities="CAP_NET_BIND_SERVICE" if 0 < chosen.port < _FIRST_OPEN_PORT else "",
        # The dash lets the server start while the backup disk is missing.
        writable=_quoted([chosen.data_dir, *(f"-{folder}" for folder in backups)]),
    )
    if any(_is_temporary(path) for path in [command[0], chosen.data_dir, *backups]):
        confinement = confinement.replace("PrivateTmp=yes", "ReadWritePaths=/tmp /var/tmp")
    order = [
        "Wants=network-online.target",
        "After=network-online.target local-fs.target remote-fs.target",
    ]
    lines = [f"User={pwd.getpwuid(os.getuid()).pw_name}", *_running(chosen, command)]
    return _UNIT.format(
        order="\n".join(order), service="\n".join(lines), confinement=confinement, target="multi-user.target"
    )


def _running(chosen: Settings, command: list[str]) -> list[str]:
    # systemd refuses a program whose path has a quote or a backslash, but not such an argument.
    if set(command[0]) & set("\"'\\"):
        command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
    # The gateway's servers are found on the PATH, and nvm and the like keep Node.js in the home folder.
    path = dict.fromkeys(folder for folder in os.get_exec_path() if Path(folder).is_absolute())
    variables = [f"PATH={os.pathsep.join(path)}"]
    if os.environ.get("RYVNA_BACKUP_DIR"):
        variables.append(f"RYVNA_BACKUP_DIR={chosen.backup_dir}")
    return [
        # The colon keeps a $ as it is.
        f"ExecStart={_quoted([f':{command[0]}', *command[1:]])}",
        *(f"Environment={_quoted([variable])}" for variable in variables),
    ]


def _is_temporary(path: str) -> bool:
    return any(Path(path).resolve().is_relative_to(folder) for folder in _HIDDEN_BY_PRIVATE_TMP)


def _quoted(words: Iterable[str]) -> str:
    quoted = []
    for word in words:
        if not word.isprintable():
            raise invalid(f"A unit cannot hold {word!r}, which has a control character.")
        quoted.append('"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"')
    return " ".join(quoted)


def _notes(chosen: Settings, for_user: bool) -> Iterable[str]:
    carried = ("data_dir", "backup_dir")
    variables = [variable_for(name) for name in Settings.__struct_fields__ if name not in carried]
    if left_out := [variable for variable in variables if os.environ.get(variable)]:
        yield f"Anyone can read a unit, so it leaves out {', '.join(left_out)}. Use {chosen.folder / FILE_NAME}."
    if for_user:
        return
    folders = filter(None, [chosen.data_dir, chosen.backup_dir])
    if missing := [folder for folder in folders if not Path(folder).is_dir()]:
        yield f"The service cannot make its folders. First run: mkdir -p -m 700 {shlex.join(missing)}"
    if os.getuid() == 0:
        yield "This unit runs Ryvna as root. Print it as the user who should run it, without sudo."
