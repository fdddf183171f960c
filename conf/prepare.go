package conf

import (
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// extensionPrefix starts a top-level key that only holds blocks for others to repeat.
const extensionPrefix = "x-"

// preparer turns the YAML of a document into a tree of plain values. It follows
// aliases and merges, notes where each key stands, fills in environment variables,
// and keeps numbers as they were typed, so that 007 and 1e5 stay what they are.
type preparer struct {
	*document
	anchors map[string][]*ast.AnchorNode // by name, in file order
	steps   int
	stopped bool
}

func (d *document) prepare(root ast.Node) ast.Node {
	p := &preparer{document: d, anchors: map[string][]*ast.AnchorNode{}}
	for _, node := range ast.Filter(ast.AnchorType, root) {
		anchor := node.(*ast.AnchorNode)
		name := anchor.Name.GetToken().Value
		p.anchors[name] = append(p.anchors[name], anchor)
	}
	return p.value(root, nil)
}

// value returns a copy, since a node that has an anchor is prepared once for each use.
func (p *preparer) value(node ast.Node, key []string) ast.Node {
	child := func(name string, at, value ast.Node) ast.Node {
		childKey := append(slices.Clone(key), name)
		p.entries = append(p.entries, entry{childKey, at.GetToken()})
		return p.value(value, childKey)
	}
	switch n := p.follow(node, key).(type) {
	case *ast.MappingNode:
		block := ast.Mapping(n.Start, n.IsFlowStyle)
		for _, pair := range p.pairs(n, key) {
			if name := pair.Key.GetToken(); len(key) > 0 || !strings.HasPrefix(name.Value, extensionPrefix) {
				block.Values = append(block.Values, ast.MappingValue(pair.Start, ast.String(name), child(name.Value, pair.Key, pair.Value)))
			}
		}
		return block
	case *ast.SequenceNode:
		list := ast.Sequence(n.Start, n.IsFlowStyle)
		for i, item := range n.Values {
			list.Values = append(list.Values, child(strconv.Itoa(i), item, item))
		}
		return list
	case *ast.LiteralNode:
		return p.expand(n.Value, key)
	case *ast.StringNode:
		return p.expand(n, key)
	case *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		return ast.String(n.GetToken())
	default:
		return n
	}
}

// follow returns the value behind any anchor, alias or tag.
func (p *preparer) follow(node ast.Node, key []string) ast.Node {
	switch p.steps++; {
	case p.stopped:
	case len(key) > maxDepth:
		p.stopped = true
		p.fail(key[:2], "is nested more than %d deep", maxDepth)
	case p.steps > maxValues:
		p.stopped = true
		p.fail(key[:min(2, len(key))], "makes more than %d values; look for an alias that repeats itself", maxValues)
	}
	if p.stopped {
		return ast.Null(node.GetToken())
	}
	switch n := node.(type) {
	case *ast.AnchorNode:
		return p.follow(n.Value, key)
	case *ast.AliasNode:
		for _, anchor := range slices.Backward(p.anchors[n.Value.GetToken().Value]) {
			if anchor.Start.Position.Offset < n.Start.Position.Offset {
				return p.follow(anchor.Value, key)
			}
		}
		p.fail(key, "starts with *, so it is an alias, but no &anchor of that name stands above it; if it is text, put it in quotes")
	case *ast.TagNode:
		if strings.HasPrefix(n.Start.Value, "!!") {
			return p.follow(n.Value, key)
		}
		p.fail(key, "starts with !, so it is a YAML tag, which the bridge does not read; write a variable as ${NAME}, and put text in quotes")
	default:
		return node
	}
	return ast.Null(node.GetToken())
}

// pairs returns a block's own keys, and then those that it merges with << and lacks.
func (p *preparer) pairs(block *ast.MappingNode, key []string) (all []*ast.MappingValueNode) {
	var merged []ast.Node
	taken := map[string]bool{}
	for _, pair := range block.Values {
		if !pair.Key.IsMergeKey() {
			all, taken[pair.Key.GetToken().Value] = append(all, pair), true
		} else if list, many := pair.Value.(*ast.SequenceNode); many {
			merged = append(merged, list.Values...)
		} else {
			merged = append(merged, pair.Value)
		}
	}
	for _, node := range merged {
		switch other := p.follow(node, key).(type) {
		case *ast.NullNode:
		case *ast.MappingNode:
			for _, pair := range p.pairs(other, key) {
				if name := pair.Key.GetToken().Value; !taken[name] {
					all, taken[name] = append(all, pair), true
				}
			}
		default:
			p.fail(key, "<< takes a block of keys, or a list of them")
		}
	}
	p.steps += len(all)
	return all
}
