package source

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	// maxBackoff is the longest wait between two tries at an outside server that asks for none.
	maxBackoff = 5 * time.Minute
	// MaxRetryAfter bounds the wait that a server asks for, so that a wrong value does not silence it for good.
	MaxRetryAfter = time.Hour
)

// Backoff is the wait after a number of failures in a row. It doubles from a
// second, with jitter so that daemons do not return to a server in step.
func Backoff(failures int) time.Duration {
	const jitter = 0.25
	base := min(time.Second<<min(max(failures-1, 0), 16), maxBackoff*4/5)
	return base + time.Duration(rand.Float64()*jitter*float64(base))
}

// RetryDelay is the wait after err, the last of a number of failures in a row:
// the back-off, or the server's Retry-After if that is longer.
func RetryDelay(failures int, err error) time.Duration {
	refusal, _ := errors.AsType[StatusError](err)
	return max(Backoff(failures), refusal.RetryAfter)
}

// StatusError is an HTTP answer other than a success.
type StatusError struct {
	Code       int
	RetryAfter time.Duration
}

func (e StatusError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code))
	if e.RetryAfter > 0 {
		text += fmt.Sprintf(", and asked for a wait of %s", e.RetryAfter.Round(time.Second))
	}
	return text
}

// CheckStatus returns a StatusError unless the answer is a success.
func CheckStatus(resp *http.Response) error {
	if resp.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	return StatusError{Code: resp.StatusCode, RetryAfter: retryAfter(resp.Header)}
}

// retryAfter reads seconds, which some servers give with a fraction, or a date.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, MaxRetryAfter.Seconds()) * float64(time.Second))
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is by the server's clock, which may differ from ours.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(at.Sub(now), 0), MaxRetryAfter)
}

// Call makes a request to a server that the operator named. It follows no
// redirect, which would carry credentials elsewhere, and its errors leave out
// the URL, which may be a secret.
func Call(req *http.Request) (*http.Response, error) {
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return resp, err
}
