# fish completion for bridge, which answers by itself when COMP_LINE is set.
function __bridge_complete
    set -lx COMP_LINE (commandline -cp)
    set -l words (commandline -op)
    $words[1] 2>/dev/null
end
complete -c bridge -f -a '(__bridge_complete)'
