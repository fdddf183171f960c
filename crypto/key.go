package crypto

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/oasisprotocol/curve25519-voi/curve"
	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
)

// MaxSignatures is the most signatures of one request that are tried against
// public keys, which bounds the work that a forged request can cause.
const MaxSignatures = 8

const minRSABits = 2048

// PublicKey is an Ed25519, ECDSA or RSA key that checks signatures.
type PublicKey struct {
	family family
	key    crypto.PublicKey
}

// ParsePublicKey reads a PEM key or certificate, the base64 inside one, or a
// raw Ed25519 key in hex or base64, with or without "whpk_" before it.
func ParsePublicKey(pasted string) (PublicKey, error) {
	if strings.Contains(pasted, "PRIVATE KEY") || strings.HasPrefix(Trim(pasted), "whsk_") {
		return PublicKey{}, errors.New("this is a private key; give the public one")
	}
	der := keyBytes(pasted, "whpk_")
	if len(der) == ed25519.PublicKeySize {
		return newPublicKey(ed25519.PublicKey(der))
	}
	if key, err := x509.ParsePKIXPublicKey(der); err == nil {
		return newPublicKey(key)
	}
	if key, err := x509.ParsePKCS1PublicKey(der); err == nil {
		return newPublicKey(key)
	}
	if certificate, err := x509.ParseCertificate(der); err == nil {
		return newPublicKey(certificate.PublicKey)
	}
	return PublicKey{}, errors.New("not a public key; give PEM, base64 DER, or an Ed25519 key as whpk_…, base64 or hex")
}

// keyWrapping matches PEM armour and line breaks, also those that an
// environment variable turned into spaces or a literal \n.
var keyWrapping = regexp.MustCompile(`-----[A-Z0-9 ]+-----|\\[rn]|\s`)

// keyBytes returns the bytes of a pasted key, or nil.
func keyBytes(pasted, prefix string) []byte {
	text := strings.TrimPrefix(keyWrapping.ReplaceAllString(Trim(pasted), ""), prefix)
	for _, encoding := range []Encoding{Hex, Base64} {
		if data, err := encoding.AppendDecode(nil, text); err == nil {
			return data
		}
	}
	return nil
}

func newPublicKey(key crypto.PublicKey) (PublicKey, error) {
	switch key := key.(type) {
	case ed25519.PublicKey:
		// Under a key of small order, such as all zeros, anyone can sign.
		var point curve.EdwardsPoint
		if point.UnmarshalBinary(key) != nil || point.IsSmallOrder() {
			return PublicKey{}, errors.New("not a usable Ed25519 public key")
		}
		// The expanded key holds precomputed multiples, which speed up every check.
		expanded, err := voi.NewExpandedPublicKey(voi.PublicKey(key))
		return PublicKey{familyEd25519, expanded}, err
	case *ecdsa.PublicKey:
		return PublicKey{familyECDSA, key}, nil
	case *rsa.PublicKey:
		if key.N.BitLen() < minRSABits {
			return PublicKey{}, fmt.Errorf("an RSA key needs %d bits or more", minRSABits)
		}
		return PublicKey{familyRSA, key}, nil
	default:
		return PublicKey{}, errors.New("not an Ed25519, ECDSA or RSA public key")
	}
}

// Fits reports whether the key is of the kind that algorithm needs.
func (k PublicKey) Fits(algorithm Algorithm) bool { return k.family == algorithms[algorithm].family }

// Verify reports whether any of the first [MaxSignatures] signatures is that
// of message under any of keys. Keys of another kind are passed over.
func (a Algorithm) Verify(keys []PublicKey, message Message, signatures [][]byte) bool {
	if len(keys) == 0 {
		return false
	}
	input := a.input(message)
	for _, signature := range signatures[:min(len(signatures), MaxSignatures)] {
		for _, key := range keys {
			if key.Fits(a) && key.verify(algorithms[a].hash, input, signature) {
				return true
			}
		}
	}
	return false
}

func (k PublicKey) verify(hash crypto.Hash, input, signature []byte) bool {
	switch key := k.key.(type) {
	case *voi.ExpandedPublicKey:
		return voi.VerifyExpanded(key, input, signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, hash, input, signature) == nil
	case *ecdsa.PublicKey:
		// Web Crypto and JOSE write r and s side by side; the rest write DER.
		if size := (key.Params().BitSize + 7) / 8; len(signature) == 2*size {
			r, s := new(big.Int).SetBytes(signature[:size]), new(big.Int).SetBytes(signature[size:])
			return ecdsa.Verify(key, input, r, s)
		}
		return ecdsa.VerifyASN1(key, input, signature)
	default:
		return false
	}
}

// PrivateKey signs as a sender would, for tests and stand-ins.
type PrivateKey struct {
	signer crypto.Signer
	public PublicKey
}

// ParsePrivateKey reads a PKCS #8 key in PEM, or an Ed25519 key as "whsk_…".
func ParsePrivateKey(pasted string) (*PrivateKey, error) {
	der := keyBytes(pasted, "whsk_")
	key, _ := x509.ParsePKCS8PrivateKey(der)
	if strings.HasPrefix(Trim(pasted), "whsk_") && len(der) >= ed25519.SeedSize {
		key = ed25519.NewKeyFromSeed(der[:ed25519.SeedSize])
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errors.New("not a private key; give PEM that starts with BEGIN PRIVATE KEY, or whsk_…")
	}
	public, err := newPublicKey(signer.Public())
	if err != nil {
		return nil, err
	}
	return &PrivateKey{signer, public}, nil
}

// Public returns the key that checks this key's signatures.
func (k *PrivateKey) Public() PublicKey { return k.public }

// Sign returns the signature of message.
func (k *PrivateKey) Sign(algorithm Algorithm, message Message) ([]byte, error) {
	return k.signer.Sign(rand.Reader, algorithm.input(message), algorithms[algorithm].hash)
}

// GenerateKey returns a new key pair for the algorithm, each half in PEM.
func (a Algorithm) GenerateKey() (private, public string, err error) {
	var key crypto.Signer
	switch algorithms[a].family {
	case familyEd25519:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case familyECDSA:
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case familyRSA:
		key, err = rsa.GenerateKey(rand.Reader, minRSABits)
	default:
		err = fmt.Errorf("%q has no key pair", a)
	}
	if err != nil {
		return "", "", fmt.Errorf("generate key: %w", err)
	}
	privateDER, privateErr := x509.MarshalPKCS8PrivateKey(key)
	publicDER, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER})),
		errors.Join(privateErr, publicErr)
}
