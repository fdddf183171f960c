package conf

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bridge/bridge/crypto"
)

// shortSecret is the length below which a secret may be guessed.
const shortSecret = 16

const words = `[A-Za-z]+\d?(?:[_.:][A-Za-z0-9]+)*`

var (
	// A variable stands alone, or after a word such as Bearer, or is a part of a path.
	// Its name is made of words, which tells it from a generated password.
	unexpanded = regexp.MustCompile(`(?:^(?:\w+ |whsec_)?|/)(?:` + strings.Join([]string{
		`\$[A-Z]+\d?(?:_[A-Z0-9]+)*`, `\$[a-z]+\d?(?:_[a-z0-9]+)*`, // shells
		`\$?\$\{.*\}`, `\$?\$\{` + words, `\$\(.*\)`, `\$\[\[.*\]\]`, // Compose and GitHub; Kubernetes and make; GitLab
		`%` + words + `%`, `(?i:\$env:\w+)`, // Windows
		`\{\{.*\}\}`, `<%.*%>`, `#\{.*\}#?`, `\{` + words + `\}`, // template languages
		`process\.env\.\w+`, `os\.(?:environ|[gG]etenv)\b.*`, `ENV\[.*\]`, `env[:(]\w+\)?`, // source code
		`op://.*`, `arn:aws:(?:secretsmanager|ssm):.*`, `@Microsoft\.KeyVault\(.*\)`, // secret managers
	}, "|") + `)(?:/|$)`)
	placeholder = regexp.MustCompile(`(?i)replace-with-a-long-random|(?:^(?:\w+ |whsec_)?|/)(?:<[\w -]+>|\.\.\.|…)(?:/|$)`)
	// credentialHeader tells by its name whether a header is a secret.
	credentialHeader = regexp.MustCompile(`(?i)auth|token|key|secret|password`)
	// bareName looks like the name of an environment variable.
	bareName = regexp.MustCompile(`^[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+$`)
)

// slips are the usual mistakes in pasting a secret. Each may be meant, so they only warn.
var slips = []struct {
	pattern *regexp.Regexp
	problem string
}{
	{regexp.MustCompile(`^["'“‘].*["'”’]$`), "has quotes around it, which count as a part of it; `docker --env-file` keeps them"},
	{regexp.MustCompile(`^(?:export )?[A-Z]+(?:_[A-Z0-9]+)+=[^=]`), "starts with NAME=, as a line of an env file does; keep only what follows"},
	{regexp.MustCompile(`\*{3}|•|\.\.\.|…`), "looks masked or cut short; reveal it at the sender, and copy it again"},
	{regexp.MustCompile(`^(?:[spr]k_(?:live|test)|we)_`), "looks like an API key or an endpoint's id; if requests are refused, use the webhook's signing secret"},
	{regexp.MustCompile(`^whsec_whsec_`), "has its prefix twice"},
	{regexp.MustCompile(`[\r\n]|[, ]whsec_`), "has several lines or secrets; give each secret an entry or a file of its own"},
	{regexp.MustCompile(`\s#`), "ends in a comment, which counts as a part of it"},
	{regexp.MustCompile(`(?i)^(?:whsec_)?(?:your[-_ ]|x{6}|change[-_ ]?me)`), "looks like an example's, which anyone could guess; put in the real one"},
}

// refuseStandIn fails on text that only stands for a secret, since anyone could
// guess it. No message quotes the text, which may be a real secret after all.
func (c *Config) refuseStandIn(secret string, key []string) (refused bool) {
	secret = strings.Trim(crypto.Trim(secret), `"'`)
	_, isSet := os.LookupEnv(strings.TrimPrefix(secret, "$"))
	switch {
	case unexpanded.MatchString(secret), isSet && (secret[0] == '$' || bareName.MatchString(secret)):
		c.doc.fail(key, `is a variable that was not filled in, and anyone could guess its name; write it as "${NAME}", and set NAME to the secret itself`)
	case placeholder.MatchString(secret):
		c.doc.fail(key, "is a placeholder, which anyone could guess; put in the real value, or make one with `openssl rand -hex 24`")
	default:
		return false
	}
	return true
}

// checkSecret refuses a stand-in, and warns of a secret that is short or badly pasted.
func (c *Config) checkSecret(secret string, key []string) {
	if secret = crypto.Trim(secret); secret == "" || c.refuseStandIn(secret, key) {
		return
	}
	for _, slip := range slips {
		if slip.pattern.MatchString(secret) {
			c.doc.warn(key, slip.problem)
			return
		}
	}
	if strings.ContainsFunc(secret, func(r rune) bool { return !unicode.IsPrint(r) }) {
		c.doc.warn(key, "has an invisible character in it; copy it again as plain text")
	} else if len(strings.TrimPrefix(secret, crypto.SecretPrefix)) < shortSecret {
		c.doc.warn(key, "is short enough to be guessed; use 16 random characters or more, if you can choose it")
	}
}

func (c *Config) checkSecretPath(route string, key []string) {
	long := func(part string) bool { return len(part) >= shortSecret }
	if !c.refuseStandIn(route, key) && !slices.ContainsFunc(strings.Split(path.Clean(route), "/"), long) {
		c.doc.warn(key, "is short enough to be guessed, and only it ties an event to you; end it with 16 random characters or more")
	}
}

// Warnings returns what is allowed in the config, but is probably a mistake.
func (c *Config) Warnings() []error { return c.doc.warnings }
