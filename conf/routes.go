package conf

import (
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bridge/bridge/crypto"
	"github.com/bridge/bridge/senders"
)

// Routing is the sources of a config, ready to verify requests.
type Routing struct {
	// Sources are in the order of the file.
	Sources []*senders.Source
	// Endpoints are by path, decoded and without a trailing slash.
	Endpoints map[string]*senders.Endpoint
}

// Routes builds the sources, for a store that takes bodies up to storeLimit.
func (c *Config) Routes(storeLimit int) (Routing, error) {
	routing := Routing{Endpoints: map[string]*senders.Endpoint{}}
	shared := map[string][]*senders.Source{}
	var problems []error
	for _, name := range c.SourceNames() {
		source, err := c.NewSource(name, storeLimit)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		for _, sibling := range routing.Sources {
			source.InheritKeys(sibling) // sources with one key URL share its rate limit
		}
		routing.Sources = append(routing.Sources, source)
		for _, written := range c.Sources[name].Path {
			route, _ := routeOf(written)
			if slices.Contains(shared[route], source) {
				continue
			}
			shared[route] = append(shared[route], source)
			if routing.Endpoints[route], err = senders.NewEndpoint(shared[route]...); err != nil {
				problems = append(problems, c.doc.problem([]string{"sources", name, "path"}, "%v", err))
			}
		}
	}
	return routing, errors.Join(problems...)
}

// SourceSecrets returns, by the name of each source that has any, the values that
// tie its events to one installation: its shared secrets and its secret paths.
// Public keys are the same for all of a sender's customers, so they do not count.
func (c *Config) SourceSecrets() map[string][]string {
	secrets := map[string][]string{}
	for name, s := range c.Sources {
		for _, secret := range s.config.Secrets {
			secrets[name] = append(secrets[name], strings.TrimPrefix(crypto.Trim(secret), crypto.SecretPrefix))
		}
		if s.config.Sender.Needs().SecretPath {
			for _, written := range s.Path {
				route, _ := routeOf(written)
				secrets[name] = append(secrets[name], route)
			}
		}
	}
	return secrets
}

// checkPaths fills in the default path. No message quotes a path, as it may be a secret.
func (c *Config) checkPaths(name string, s *Source, secret bool) {
	key := []string{"sources", name, "path"}
	switch {
	case len(s.Path) > 0:
	case secret:
		c.doc.fail(key, "is required: this sender signs for all its customers alike, so only a secret URL ties an event to you; "+
			"use a long random path, as `bridge init` writes")
	default:
		s.Path = List{"/webhooks/" + name}
	}
	for _, written := range s.Path {
		if route, ok := routeOf(written); !ok {
			c.doc.fail(key, "must be only the path of the URL: start with /, and leave out the host and any ?query")
		} else if secret {
			c.checkSecretPath(route, key)
		}
	}
}

// routeOf returns a path in the form in which the ingress looks it up.
func routeOf(written string) (route string, ok bool) {
	decoded, err := url.PathUnescape(written)
	ok = err == nil && strings.HasPrefix(written, "/") && !strings.ContainsAny(written, "?#")
	return strings.TrimSuffix(path.Clean(decoded), "/"), ok
}
