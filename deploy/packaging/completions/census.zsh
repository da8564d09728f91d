#compdef census censusd
# The client lists the candidates.

local program=${(Q)words[1]/#\~/$HOME}
local -a given=("${(@)words[2,CURRENT-1]}" "$PREFIX") candidates
[[ $program != *censusd ]] || given=(serve "${given[@]}")
candidates=(${(f)"$(${program%d} __complete "${given[@]}" 2>/dev/null)"})
if (($#candidates)); then
  candidates=("${(@)${(@)candidates%$'\t'}/$'\t'/:}")
  _describe census candidates
else
  compset -P '--*='
  _files
fi
