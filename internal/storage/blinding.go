package storage

import (
	"crypto/ecdh"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
)

// Two bridges find out whether they share a secret by private set intersection
// with Diffie-Hellman. Each secret stands for a point of P-256. Each bridge
// multiplies its own points, and then the other's, by a key that it uses once.
// Points that both have multiplied are equal only if their secrets are. Unlike a
// hash, however slow, what is sent lets nobody test a guess offline.

// point is the x coordinate of a point of P-256.
type point []byte

var errNotAPoint = errors.New("not a point of the curve")

func (p point) publicKey() (*ecdh.PublicKey, error) {
	// Either y serves, as the product's x is the same.
	x, y := elliptic.UnmarshalCompressed(elliptic.P256(), append([]byte{2}, p...))
	if x == nil {
		return nil, errNotAPoint
	}
	return ecdh.P256().NewPublicKey(append(append([]byte{4}, p...), y.FillBytes(make([]byte, len(p)))...))
}

// pointOf returns the point of a source's secret. It must not be sent unblinded.
func pointOf(source, secret string) point {
	for attempt := 0; ; attempt++ { // every other hash is on the curve
		sum := sha256.Sum256(fmt.Appendf(nil, "bridge instance %d %q %q", attempt, source, secret))
		if _, err := point(sum[:]).publicKey(); err == nil {
			return sum[:]
		}
	}
}

// blinder is the key of one side of one exchange.
type blinder struct{ key *ecdh.PrivateKey }

func newBlinder() (blinder, error) {
	key, err := ecdh.P256().GenerateKey(rand.Reader)
	return blinder{key}, err
}

func (b blinder) blind(points []point) ([]point, error) {
	blinded := make([]point, len(points))
	for i, p := range points {
		public, err := p.publicKey()
		if err == nil {
			blinded[i], err = b.key.ECDH(public)
		}
		if err != nil {
			return nil, err
		}
	}
	return blinded, nil
}
