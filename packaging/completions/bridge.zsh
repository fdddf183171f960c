#compdef bridge
# zsh completion for bridge, which answers by itself when COMP_LINE is set.
_bridge() {
	compadd -f -- ${(f)"$(COMP_LINE="${words[1,CURRENT]}" ${~words[1]} 2>/dev/null)"}
}
if [[ $funcstack[1] == _bridge ]]; then
	_bridge "$@"
else
	compdef _bridge bridge
fi
