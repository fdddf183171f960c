// Package sealtest seals cheaply, for tests that open a store hundreds of times.
package sealtest

import (
	"io"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/stretchr/testify/require"
)

// Text is seal.Text without the work that slows down a guess at the key.
func Text(t testing.TB, text, key string) string {
	t.Helper()
	recipient, err := age.NewScryptRecipient(key)
	require.NoError(t, err)
	recipient.SetWorkFactor(1)
	var sealed strings.Builder
	armored := armor.NewWriter(&sealed)
	plain, err := age.Encrypt(armored, recipient)
	require.NoError(t, err)
	_, err = io.WriteString(plain, text)
	require.NoError(t, err)
	require.NoError(t, plain.Close())
	require.NoError(t, armored.Close())
	return sealed.String()
}
