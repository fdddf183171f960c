package senders

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// agreeWithStandardLibrary checks that a scan accepts what encoding/json does,
// and that a strict one finds the value that a consumer's struct would get.
func agreeWithStandardLibrary(t require.TestingT, data []byte) {
	var d document
	if err := d.scan(data, &fieldTree{}, false); bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= maxDepth {
		require.Equal(t, json.Valid(data), err == nil, "%q: %v", data, err)
	}
	var tree fieldTree
	slot := tree.add([]string{"a", "id"}).slot
	var consumer struct{ A struct{ ID json.RawMessage } }
	if d.scan(data, &tree, true) == nil && json.Unmarshal(data, &consumer) == nil {
		require.Equal(t, string(consumer.A.ID), string(d.values[slot]), "%q", data)
	}
}

func TestScanAgreesWithStandardLibrary(t *testing.T) {
	t.Parallel()
	const sample = ` {"b":[true,false,null,-0.5e+10,0,{},[]],"a":{"x":"a long string with \"escapes\" \u00e9 and é","id":12}} `
	agreeWithStandardLibrary(t, []byte(sample))
	for i := range len(sample) {
		agreeWithStandardLibrary(t, []byte(sample[:i]))
		for _, c := range []byte("\x00\x1f\x80\xa2\xdc \"\\,:0-.eEuA{}[]") {
			agreeWithStandardLibrary(t, []byte(sample[:i]+string([]byte{c})+sample[i+1:]))
		}
	}
	token := rapid.SampledFrom([]string{`"a":{`, `"A":{`, `"id":1`, `"ID":2`, `"\u0069d":3`, ",", "}", `"x":[]`})
	rapid.Check(t, func(t *rapid.T) {
		agreeWithStandardLibrary(t, []byte(`{"a":{`+strings.Join(rapid.SliceOfN(token, 0, 5).Draw(t, "tokens"), "")+"}}"))
	})
}

func TestTheExactKeyWins(t *testing.T) {
	t.Parallel()
	var tree fieldTree
	slot := tree.add([]string{"a", "id"}).slot
	for body, want := range map[string]string{
		`{"A":{"ID":1}}`:               "1",
		`{"a":{"ID":1,"id":2,"Id":3}}`: "2",
		`{"A":{"id":1},"a":{"id":2}}`:  "2",
		`{"a":{},"A":{"id":1}}`:        "",
		`{"A":{"id":1},"a":{}}`:        "",
	} {
		var d document
		require.NoError(t, d.scan([]byte(body), &tree, false), body)
		require.Equal(t, want, string(d.values[slot]), body)
		require.Error(t, d.scan([]byte(body), &tree, true), body)
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte(`{"a":{"id":"\ud83d\ude00","Id":1.5e3},"b":[null,true]}`))
	f.Fuzz(func(t *testing.T, data []byte) { agreeWithStandardLibrary(t, data) })
}
