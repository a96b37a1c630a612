#!/bin/sh
# Ryvna in one file: this script, then an archive of the program. It is unpacked once, to a folder that no
# cleaner visits, and then takes over this process, so that every signal reaches it.

ryvna_home=${HOME:-$(command -p getent passwd "$(command -p id -u)" | command -p cut -d: -f6)}
ryvna_parent=${RYVNA_UNPACK_DIR:-$ryvna_home/.local/lib/ryvna}
ryvna_folder=$ryvna_parent/@BUILD@

unpack() (
    set -e
    PATH=/usr/bin:/bin:$PATH
    umask 077
    mkdir -p "$ryvna_parent"
    partial=$(mktemp -d "$ryvna_folder.XXXXXX")
    trap 'rm -rf "$partial"' EXIT
    tail -n +@ARCHIVE_LINE@ < "$0" | tar -xzmof - -C "$partial"
    # A power cut must not leave empty files under the final name.
    sync -f "$partial"
    # This fails if another start was quicker.
    mv -T "$partial/@BUILD@" "$ryvna_folder" 2> /dev/null
)

fail() {
    printf 'Error: %s RYVNA_UNPACK_DIR chooses another folder.\n' "$1" >&2
    exit 1
}

[ -d "$ryvna_folder" ] || unpack
[ -d "$ryvna_folder" ] || fail "Cannot unpack to $ryvna_parent: it is full or read-only, or this file is damaged."
# shellcheck disable=SC3067
[ -O "$ryvna_folder" ] || fail "$ryvna_folder belongs to another user."
[ -f "$ryvna_folder/ryvna" ] || fail "$ryvna_folder is incomplete. Delete it and start again."
[ -x "$ryvna_folder/ryvna" ] || fail "Programs may not run in $ryvna_parent, which is mounted noexec."

RYVNA_LAUNCHER=$0 exec "$ryvna_folder/ryvna" "$@"
