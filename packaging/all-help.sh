#!/usr/bin/env bash
# usage: all-help.sh PROGRAM
# Prints the help of PROGRAM and of each of its commands, with the headings that help2man looks for.
set -euo pipefail
program=$1 name=${1##*/}

# The options that every command takes are listed once.
common=$("$program" --help | grep -E '^  --' || echo Options:)
command_help() {
  printf '\n*%s*\n\n' "$1"
  "$program" "$2" --help | grep -vxF "$common" | sed -E '/^Options:$/d; /^ .*--help\b/d; s/^(Usage: .*):$/\1\n/'
}

"$program" --help | sed -E 's/^usage:/Usage:/; s/^ {7}weir /  or:  weir /; s/^Exit status: /*Exit status*\n\n/'
if [[ $name == weir ]]; then command_help "live traffic" --; fi
for command in $("$program" --help | sed -nE 's/^  ([a-z][a-z-]*)( .*)?$/\1/p'); do
  command_help "$name $command" "$command"
done
