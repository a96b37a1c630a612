#!/bin/sh
# Ryvna in one file: this script, then archives of the program. It is unpacked once, to a folder that no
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
    # gzip uses one core, so the program comes in parts, which are unpacked at once.
    start=$(head -n @SCRIPT_LINES@ < "$0" | wc -c) workers='' failed=0
    for size in @PART_SIZES@; do
        tail -c +$((start + 1)) < "$0" | head -c "$size" | tar -xzmof - -C "$partial" &
        start=$((start + size)) workers="$workers $!"
    done
    for worker in $workers; do
        wait "$worker" || failed=1
    done
    [ $failed = 0 ]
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
