#!/usr/bin/env bash
# usage: man-page.sh PROGRAM VERSION PAGE
# Writes PAGE, such as weir.8: PAGE.in from this folder, with the program's own help in place of the line @HELP@.
set -euo pipefail
program=$1 version=$2 page=$3
here=$(dirname "$0")
name=${page%.*}

all_help() {
  local command
  "$program" --help
  if [[ $name == weir ]]; then
    echo "@ live traffic"
    "$program" -- --help
  fi
  for command in $("$program" --help | sed -nE 's/^  ([a-z][a-z-]*)( .*)?$/\1/p'); do
    echo "@ $name $command"
    "$program" "$command" --help
  done
}

{
  echo ".TH ${name^^} ${page##*.} $(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F) \"weir $version\""
  printf '.nh\n.ad l\n'
  sed '/^@HELP@$/,$d' "$here/$page.in"
  all_help | awk -f "$here/man-page.awk"
  sed '1,/^@HELP@$/d' "$here/$page.in"
} >"$page.new"
mv "$page.new" "$page"
