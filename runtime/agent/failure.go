package agent

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	statusPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^|status:? |error:? |\()([45]\d\d)\b`)
	})
	waitPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`retry-after-ms=(\d+)|(?:again|retry|resets?) (?:in|after) ~?((?:[\d.]+ ?[a-z]+ ?)+)`)
	})
	spanPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\d.]+) ?(ms|[dhms])`) })
)

// failure classifies an error from a transcript. status is the HTTP status, or zero where the CLI
// keeps only the message.
func failure(at time.Time, status int64, message string) Failure {
	message = strings.ToLower(message[:min(len(message), 4096)])
	if status == 0 {
		if m := statusPattern().FindStringSubmatch(message); m != nil {
			status, _ = strconv.ParseInt(m[1], 10, 64)
		}
	}
	f := Failure{Class: classify(status, message), At: at}
	if f.Class == Quota {
		f.ResetAt = after(at, wait(message))
	}
	return f
}

func classify(status int64, message string) Class {
	says := func(phrases ...string) bool { return mentions(message, phrases...) }
	switch {
	case status == http.StatusUnauthorized:
		return Auth
	case status == http.StatusRequestTimeout, status == http.StatusGatewayTimeout:
		return Timeout
	case status >= 500:
		return Other
	// Providers also refuse an empty account with 400 and 403.
	case status == http.StatusTooManyRequests, status == http.StatusPaymentRequired,
		says("rate limit", "rate_limit", "usage limit", "usage_limit", "quota", "too many requests", "credit balance", "billing_error", "payment required"):
		return Quota
	case status == http.StatusForbidden, says("unauthorized", "forbidden", "authentication", "api key", "/login"):
		return Auth
	case status != 0:
		return Other
	case says("timed out", "timeout", "deadline exceeded"):
		return Timeout
	case says("connect", "econn", "enotfound", "fetch failed", "network", "dial tcp", "error sending request", "socket"):
		return Transport
	}
	return Other
}

func mentions(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, p) })
}

// wait finds the delay in messages such as "try again in 1m30s" and "in ~45 min".
func wait(message string) (d time.Duration) {
	m := waitPattern().FindStringSubmatch(message)
	if m == nil {
		return 0
	}
	for _, span := range spanPattern().FindAllStringSubmatch(m[1]+"ms "+m[2], -1) {
		part, _ := time.ParseDuration(span[1] + strings.Replace(span[2], "d", "h", 1))
		if span[2] == "d" {
			part *= 24
		}
		d += part
	}
	return d
}

func after(at time.Time, d time.Duration) time.Time {
	if d <= 0 {
		return time.Time{}
	}
	return at.Add(d)
}

func unixTime(seconds int64) time.Time {
	if seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}
