package storage

import (
	"bytes"
	"maps"
	"slices"
)

// claim is the secrets of each source of a bridge that has any, by source.
type claim map[string][]point

func newClaim(secrets map[string][]string) claim {
	c := claim{}
	for source, values := range secrets {
		for _, secret := range values {
			c[source] = append(c[source], pointOf(source, secret))
		}
	}
	return c
}

func (p point) in(points []point) bool {
	return slices.ContainsFunc(points, func(other point) bool { return bytes.Equal(p, other) })
}

// onlyAddsTo reports whether c agrees with every claim that old agrees with.
func (c claim) onlyAddsTo(old claim) bool {
	for source, points := range c {
		if len(old[source]) == 0 || slices.ContainsFunc(old[source], func(p point) bool { return !p.in(points) }) {
			return false
		}
	}
	return true
}

// question is a claim, blinded by the bridge that asks.
type question struct {
	Sources claim `json:"sources"`
}

// answer covers the sources of a question that the answering bridge has too.
type answer struct {
	// Instance names the bridge's host and process.
	Instance string `json:"instance"`
	// Tentative is set while that bridge is itself still asking.
	Tentative bool `json:"tentative,omitempty"`
	// Asked has the question's points and Own the bridge's, both blinded by it.
	Asked claim `json:"asked"`
	Own   claim `json:"own"`
}

// ask returns the question for c, and the key with which to read the answers.
func (c claim) ask() (question, blinder, error) {
	key, err := newBlinder()
	q := question{claim{}}
	for source, points := range c {
		if err == nil {
			q.Sources[source], err = key.blind(points)
		}
	}
	return q, key, err
}

func (c claim) answer(q question) (answer, error) {
	key, err := newBlinder()
	a := answer{Asked: claim{}, Own: claim{}}
	for source, asked := range q.Sources {
		if own := c[source]; len(own) > 0 && err == nil {
			if a.Asked[source], err = key.blind(asked); err == nil {
				a.Own[source], err = key.blind(own)
			}
		}
	}
	return a, err
}

// conflicts returns the sources for which the two bridges have no secret in common.
func (a answer) conflicts(key blinder) (sources []string, err error) {
	for _, source := range slices.Sorted(maps.Keys(a.Own)) {
		theirs, err := key.blind(a.Own[source])
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(theirs, func(p point) bool { return p.in(a.Asked[source]) }) {
			sources = append(sources, source)
		}
	}
	return sources, nil
}
