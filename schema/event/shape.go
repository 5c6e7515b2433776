package event

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// The shapes of typed values. None lets a value start with a dash, and a value
// that does not have its shape is dropped, never mended.

const (
	lower  = "abcdefghijklmnopqrstuvwxyz"
	digits = "0123456789"
	alnum  = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ" + digits

	maxURL = 2048
)

// shaped reports whether s is one byte of first and then bytes of rest, limit in all.
func shaped(s, first, rest string, limit int) bool {
	return s != "" && len(s) <= limit && strings.IndexByte(first, s[0]) >= 0 && strings.TrimLeft(s[1:], rest) == ""
}

func validWord(s string) bool { return shaped(s, lower, lower+"_", 64) }

func validID(s string) bool { return shaped(s, alnum, alnum+"_.:-", 128) }

// validMetaKey reports whether a channel's meta key can become event.meta.KEY.
func validMetaKey(s string) bool { return shaped(s, lower, lower+digits+"_", 32) }

// ValidActor reports whether a login can become event.actor. A bot's, such as
// "renovate[bot]", cannot.
func ValidActor(s string) bool { return shaped(s, alnum, alnum+"_.-", 40) }

func validRepo(s string, maxSegments int) bool {
	if n := strings.Count(s, "/") + 1; n < 2 || n > maxSegments {
		return false
	}
	for segment := range strings.SplitSeq(s, "/") {
		if !shaped(segment, alnum, alnum+"_.-", 100) {
			return false
		}
	}
	return true
}

// validSHA refuses all zeros, which is how a forge says that a ref was deleted.
func validSHA(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.TrimLeft(s, digits+"abcdef") == "" && strings.TrimLeft(s, "0") != ""
}

func validURL(s, repoURL string) bool {
	unprintable := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	if len(s) > maxURL || len(repoURL) > maxURL || !strings.HasPrefix(s, "https://") || strings.ContainsFunc(s, unprintable) {
		return false
	}
	link, err := url.Parse(s)
	if err != nil || link.Hostname() == "" || link.User != nil {
		return false
	}
	home, err := url.Parse(repoURL)
	return err == nil && listsName([]string{home.Host}, link.Host)
}

// parseNumber reads a JSON integer from 1 to 2^31-1, and gives 0 for anything else.
func parseNumber(raw string) int {
	if !shaped(raw, digits, digits, 10) {
		return 0
	}
	n, err := strconv.ParseInt(raw, 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}
