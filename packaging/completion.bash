# shellcheck shell=bash
# Completion for weir, weirctl and weir-bench. It reads the program's own help, so it knows what that version does.

# Whether OPTION takes a value, by HELP; BASH_REMATCH[1] then holds the value's name.
_weir_takes_value() {
  local row=$'\n'"  $2 ([A-Za-z][^ "$'\n'"]*)"
  [[ $2 =~ ^--[a-z-]+$ && $1 =~ $row ]]
}

_weir() {
  local program=${1/#\~\//$HOME/} current=$2 previous=$3 help word before='' command='' choices
  local -i operands=0
  COMPREPLY=()
  help=$("$program" --help 2>/dev/null) || return
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $before == = || $word == = ]] || _weir_takes_value "$help" "$before"; then
      :
    elif [[ -z $command && ${program##*/} == weir && $word == -* ]]; then
      # Until the two dashes, the words are DPDK's.
      [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *" -- "* || $word == --[cs]* ]] || return 0
      command=--
    elif [[ $word != -* && -z $command ]]; then
      command=$word
    elif [[ $word != -* ]]; then
      operands+=1
    fi
    if [[ -n $command && -z ${choices+known} ]]; then
      choices=
      help=$("$program" "$command" --help 2>/dev/null) || return 0
    fi
    before=$word
  done

  if _weir_takes_value "$help" "$previous"; then
    # Where nothing is offered, bash offers files.
    [[ ${BASH_REMATCH[1]} =~ ^(FILE|DIR|SOCKET|CAPTURE|OUT|arg) ]] || compopt +o default 2>/dev/null
    return 0
  elif [[ $current == -* ]]; then
    choices="--help $(sed -nE 's/^  (-. \[ )?(--[a-z0-9-]+).*/\2/p' <<<"$help" | grep -vx -- --help)"
  elif [[ -z $command ]]; then
    choices=$(sed -nE 's/^  ([a-z][a-z-]*)( .*)?$/\1/p' <<<"$help")
  elif ((operands == 0)); then
    choices=$(sed -nE '1s/^usage: [^ ]+ [^ ]+ (\[OPTIONS\] )?\[?([a-z]+(\|[a-z]+)+).*/\2/p' <<<"$help" | tr '|' ' ')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -o default -F _weir weir weirctl weir-bench
