# bash completion for bridge, which answers by itself when COMP_LINE is set.
_bridge_complete() {
	local word
	COMPREPLY=()
	while IFS= read -r word; do
		COMPREPLY+=("$word")
	done < <(COMP_LINE=${COMP_LINE:0:COMP_POINT} "${1/#\~/$HOME}" 2>/dev/null)
}
complete -o filenames -F _bridge_complete bridge
