# Completes census and censusd. The client lists the candidates.

function __census_candidates
    set -l words (commandline --cut-at-cursor --current-process --tokenize)
    set -l unfinished (commandline --cut-at-cursor --current-token)
    set -l client (string replace --regex 'd$' '' -- $words[1] | string replace --regex '^~' $HOME)
    string match --quiet '*censusd' -- $words[1]; and set words $client serve $words[2..]
    $client __complete $words[2..] "$unfinished" 2>/dev/null | string match --entire \t
end

for program in census censusd
    complete --command $program --erase
    complete --command $program --condition '__census_candidates >/dev/null' --no-files \
        --arguments '(__census_candidates)'
end
