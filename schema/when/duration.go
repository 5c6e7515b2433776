package when

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads Go's notation with days allowed in front: "90s", "1h30m",
// "7d", "1d12h". It refuses a negative duration.
func ParseDuration(s string) (time.Duration, error) {
	text := strings.TrimSpace(s)
	days, rest, found := strings.Cut(text, "d")
	switch {
	case !found:
		days, rest = "0", text
	case rest == "":
		rest = "0"
	}
	hours, dayErr := time.ParseDuration(days + "h")
	d, err := time.ParseDuration(rest)
	if dayErr != nil || err != nil || strings.Trim(days, "0123456789.") != "" || d < 0 || hours > (math.MaxInt64-d)/24 {
		return 0, fmt.Errorf(`%q is not a duration; write it like "90s", "1h30m" or "7d"`, s)
	}
	return hours*24 + d, nil
}

// FormatDuration writes d as ParseDuration reads it, without empty units.
func FormatDuration(d time.Duration) string {
	if d >= day && d%day == 0 {
		return strconv.Itoa(int(d/day)) + "d"
	}
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = s[:len(s)-2]
	}
	if strings.HasSuffix(s, "h0m") {
		s = s[:len(s)-2]
	}
	return s
}
