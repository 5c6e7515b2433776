package schema

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"harness/schema/envfile"
	"harness/schema/internal/hint"
)

const namePattern = `^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`

// CheckName validates the name of a table or a project.
func CheckName(name string) error {
	if name == "" || len(name) > 64 || !spelledWith(name[:1], "") || !spelledWith(name, "_.-") {
		return fmt.Errorf("%.80q is not a valid name; use up to 64 letters, digits, _ . and -, starting with a letter or digit", name)
	}
	return nil
}

// IsHarnessName reports whether name is NAME or PROJECT/NAME, and so is safe in a path.
func IsHarnessName(name string) bool {
	project, short, inProject := strings.Cut(name, "/")
	return CheckName(project) == nil && (!inProject || CheckName(short) == nil)
}

// spelledWith reports whether s has only ASCII letters, digits and extra.
func spelledWith(s, extra string) bool {
	return !strings.ContainsFunc(s, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune(extra, c)
	})
}

func checkNotBlank(s string) error {
	if strings.TrimSpace(s) == "" {
		return errors.New("an item is empty; remove it")
	}
	return nil
}

func checkEnvName(name string) error {
	if name == "" || strings.ContainsAny(name, "=\x00") {
		return fmt.Errorf(`%q cannot name a variable; write env = { NAME = "value" }`, name)
	}
	return nil
}

func checkHeaderName(name string) error {
	if name == "" || !spelledWith(name, "!#$%&'*+-.^_`|~") {
		return fmt.Errorf(`%q is not a header name; write one like "X-Signature"`, name)
	}
	return nil
}

// sourceRun stands beside SectionWebhook and SectionChannel in a trigger.
const sourceRun Section = "run"

const manual = "manual"

func cutTrigger(trigger string) (Section, string) {
	kind, name, _ := strings.Cut(trigger, ".")
	return Section(kind), name
}

func checkTrigger(trigger string) error {
	switch kind, name := cutTrigger(trigger); {
	case trigger == manual:
		return nil
	case name != "" && (kind == SectionWebhook || kind == SectionChannel || kind == sourceRun):
		return CheckName(name)
	default:
		return fmt.Errorf(`%q is not a trigger; %s`, trigger,
			Suggest(trigger, []string{manual, "webhook." + name, "channel." + name, "run." + name},
				`write "webhook.NAME", "channel.NAME", "run.NAME" or "manual"`))
	}
}

// Suggest returns a guess at what word was meant to be, or the other advice.
func Suggest(word string, candidates []string, otherwise string) string {
	if near := hint.Nearest(word, candidates); near != "" && near != word {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return otherwise
}

// checkSecret never quotes the value, which may be the secret itself.
func checkSecret(s string) error {
	if names, _ := envfile.References(s); len(names) != 1 || s != "${"+names[0]+"}" {
		return errors.New(`it must be exactly "${VAR}"; put VAR=the-secret in the table's env_file`)
	}
	return nil
}

func checkAddress(s string) error {
	_, port, err := net.SplitHostPort(s)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf(`%q is not HOST:PORT; write it like "127.0.0.1:8080"`, s)
	}
	return nil
}

// IsLoopback reports whether a host name or address means this machine alone.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func parseWebURL(s string) (*url.URL, error) {
	u, err := url.Parse(s)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New(`it is not a web address; write it like "https://example.com/path"`)
	}
	return u, nil
}

func checkChannelURL(s string) error {
	u, err := parseWebURL(s)
	switch {
	case err != nil:
		return err
	case u.User != nil || strings.Contains(s, "${"):
		return errors.New(`it must hold no credentials; send them as headers = { Authorization = "Bearer ${TOKEN}" }`)
	case u.Scheme == "http" && !IsLoopback(u.Hostname()):
		return errors.New("plain http is only for loopback; use https")
	}
	return nil
}

func checkNotifyURL(s string) error {
	names, err := envfile.References(s)
	if err == nil && len(names) == 0 {
		_, err = parseWebURL(s)
	}
	return err
}
