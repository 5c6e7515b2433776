package source

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"
)

// MaxBackoff is the longest wait between two tries at an outside server.
const MaxBackoff = 5 * time.Minute

// Backoff is the wait after a number of failures in a row. It doubles from a
// second, with jitter so that daemons do not return to a server in step.
func Backoff(failures int) time.Duration {
	const jitter = 0.25
	base := min(time.Second<<min(max(failures-1, 0), 16), MaxBackoff*4/5)
	return base + time.Duration(rand.Float64()*jitter*float64(base))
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
