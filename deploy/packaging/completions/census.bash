# Completes census and censusd. The client lists the candidates.
# shellcheck shell=bash

_census() {
  local program=${1/#\~/$HOME} words
  # COMP_WORDS would split --flag=value.
  read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
  [[ ${COMP_LINE:COMP_POINT-1:1} != ' ' ]] || words+=('')
  words=("${words[@]:1}")
  [[ $program != *censusd ]] || words=(serve "${words[@]}")
  mapfile -t COMPREPLY < <("${program%d}" __complete "${words[@]}" 2>/dev/null | cut -f1)
  [[ $COMP_WORDBREAKS != *=* ]] || COMPREPLY=("${COMPREPLY[@]#*=}")
}

complete -o default -F _census census censusd
