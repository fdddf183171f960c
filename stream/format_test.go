package stream

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
)

func TestOrdinarySubjectsAreReadable(t *testing.T) {
	require.Equal(t, "webhooks.shop.subscription.sub_7Hn-2:a", Subject(event.Resource{Source: "shop", Type: "subscription", ID: "sub_7Hn-2:a"}))
	require.Equal(t, "webhooks.shop.%.a%2Eb", Subject(event.Resource{Source: "shop", ID: "a.b"}))
}

func FuzzSubject(f *testing.F) {
	f.Add("a.b", "c", "a", "b.c")
	f.Add("", "%", "%", "")
	f.Add("*", strings.Repeat("é", 100), "*", ">")
	f.Fuzz(func(t *testing.T, type1, id1, type2, id2 string) {
		one, two := event.Resource{Source: "s", Type: type1, ID: id1}, event.Resource{Source: "s", Type: type2, ID: id2}
		subject := Subject(one)
		require.True(t, server.IsValidPublishSubject(subject), subject)
		require.Equal(t, 3, strings.Count(subject, "."))
		require.Less(t, len(subject), 300)
		require.Equal(t, one == two, subject == Subject(two))
	})
}
