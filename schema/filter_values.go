package schema

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
)

const onlyStar = "* is the only wildcard, so list each value or use that"

// impossibleValue says why no sender has a value of this form, and what to write. It is "" for any other value.
func impossibleValue(field, value string) string {
	trimmed := strings.TrimSpace(value)
	switch {
	case value == "":
		return `an empty value counts as absent; remove it, or write "*" for any value`
	case strings.HasPrefix(field, "meta."):
		return ""
	case strings.HasPrefix(value, "!") && field != "command" && field != "label":
		return fmt.Sprintf("a ! negates nothing here; list %.80q under exclude", value[1:])
	case trimmed != value:
		return meant("it starts or ends with a blank", trimmed)
	}
	switch field {
	case "repo":
		return impossibleRepo(value)
	case "branch":
		return impossibleBranch(value)
	case "sha":
		return impossibleSHA(value)
	case "sender", "actor":
		if login, ok := strings.CutPrefix(value, "@"); ok {
			return meant("a login has no @ before it", login)
		}
	case "command":
		if strings.ContainsFunc(value, unicode.IsSpace) {
			return meant("a command is only the first word of a comment", strings.Fields(value)[0])
		}
	case "number":
		if strings.Trim(value, "0123456789*") != "" {
			return "a number has only digits; write it like 412"
		}
	case "url":
		if !strings.HasPrefix(value, "http") && !strings.HasPrefix(value, "*") {
			return meant("a url starts with https:// or http://", "*"+value)
		}
	}
	return ""
}

func meant(cause, value string) string { return fmt.Sprintf("%s; did you mean %.80q?", cause, value) }

func impossibleRepo(value string) string {
	const cause = "a repo is OWNER/NAME"
	name := value
	if address, err := url.Parse(value); err == nil && address.Host != "" {
		name = address.Path
	}
	name = strings.TrimSuffix(strings.Trim(name, "/"), ".git")
	switch {
	case strings.ContainsAny(name, "?[]{}^$|\\"):
		return "no repo has such a name; " + onlyStar
	case !strings.ContainsAny(name, "/*"):
		return fmt.Sprintf("%s; did you mean %.80q or %.80q?", cause, name+"/*", "*/"+name)
	case name != value:
		return meant(cause, name)
	}
	return ""
}

func impossibleBranch(value string) string {
	if name, ok := strings.CutPrefix(value, "refs/heads/"); ok {
		return meant("a branch is named without refs/heads/", name)
	}
	switch {
	case strings.HasPrefix(value, "refs/tags/"):
		return `a tag has no branch; for tags, match the push and write exclude.branch = ["*"]`
	case strings.ContainsAny(value, " ~^:?[\\"):
		return "git allows no such branch; " + onlyStar
	}
	return ""
}

func impossibleSHA(value string) string {
	const cause = "a sha is 40 or 64 lower-case hex digits"
	lower := strings.ToLower(value)
	switch {
	case strings.Trim(lower, "0123456789abcdef*") != "":
		return cause + "; to name a branch, use the field branch"
	case strings.Trim(value, "0") == "":
		return `a deleted ref has no sha; to leave deletions out, write match.sha = ["*"]`
	case lower != value:
		return meant(cause, lower)
	case !strings.Contains(value, "*") && len(value) != 40 && len(value) != 64:
		return meant(cause, value+"*")
	}
	return ""
}
