package output

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// setting matches the start of `--name=value`, `--name value` and `NAME=value`, also inside a script or a URL.
var setting = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\w.-]+)(=| +)`) })

// isSecretOption is narrower than IsSecretName, since options such as --max-tokens, --key and --password-stdin take no secret.
func isSecretOption(option string) bool {
	words := slices.Collect(wordsOf(option))
	if !strings.HasPrefix(option, "-") || len(words) == 0 || strings.Contains(option, " ") {
		return false
	}
	switch words[0] {
	case "NO", "ASK", "PROMPT", "SHOW", "USE", "WITH":
		return false
	}
	name := strings.Join(words, "")
	endings := []string{"PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "TOKEN", "APIKEY", "SECRETKEY", "ACCESSKEY", "AUTHKEY", "MASTERKEY", "REQUIREPASS"}
	return words[len(words)-1] == "PASS" || slices.ContainsFunc(endings, func(end string) bool { return strings.HasSuffix(name, end) })
}

// isLiteral rules out a variable, a template and a command, which say where a secret comes from.
func isLiteral(value string) bool {
	computed := strings.Contains(value, "{{") || strings.Contains(value, "$(") || strings.Contains(value, "`")
	return value != "" && value[0] != '$' && !computed
}

// secretsInArg finds the values that argv[i] gives to secret options and variables.
func secretsInArg(argv []string, i int) []span {
	arg := argv[i]
	if i > 0 && !strings.Contains(argv[i-1], "=") && isSecretOption(argv[i-1]) && !strings.HasPrefix(arg, "-") && isLiteral(arg) {
		return []span{{0, len(arg)}}
	}
	if name, value, _ := strings.Cut(arg, "="); isSecretOption(name) && isLiteral(value) {
		return []span{{len(name) + 1, len(arg)}}
	}
	if !strings.ContainsAny(arg, "= ") {
		return nil
	}
	var spans []span
	text := []byte(arg)
	for _, at := range setting().FindAllStringSubmatchIndex(arg, -1) {
		name, assigned := arg[at[2]:at[3]], arg[at[4]] == '='
		isOption := isSecretOption(name)
		isVariable := assigned && name[0] != '-' && IsSecretName(name)
		if !isOption && !isVariable || len(spans) > 0 && at[0] < spans[len(spans)-1].to {
			continue
		}
		s := shellWord(text, at[1])
		value := arg[s.from:s.to]
		if isLiteral(value) && (isOption && (assigned || value[0] != '-') || isVariable && isSecretVariable(name, value)) {
			spans = append(spans, s)
		}
	}
	return spans
}

// shellWord returns the word that starts at i, without its quotes.
func shellWord(b []byte, i int) span {
	if i < len(b) && (b[i] == '"' || b[i] == '\'') {
		return span{i + 1, until(b, i+1, string(b[i]))}
	}
	return span{i, until(b, i, " \t\n\"';&|)")}
}

// SecretsOfArgs returns the values to mask from a command line, such as that of --password.
func SecretsOfArgs(argv []string) []string {
	var secrets []string
	for i, arg := range argv {
		for _, s := range secretsInArg(argv, i) {
			if s.to-s.from >= minSecret {
				secrets = append(secrets, arg[s.from:s.to])
			}
		}
	}
	return secrets
}

// Args masks a command line. It also hides the value of a secret option that is too short to look for elsewhere.
func (m *Masker) Args(argv []string) []string {
	masked := make([]string, len(argv))
	for i, arg := range argv {
		masked[i] = m.String(string(redact(nil, []byte(arg), 0, secretsInArg(argv, i))))
	}
	return masked
}
