package cli

import (
	"testing"
	"time"
)

func TestParseSince(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for value, want := range map[string]string{
		"90s":                      "2026-03-10T11:58:30.000+01:00",
		"1d12h":                    "2026-03-09T00:00:00.000+01:00",
		"2026-03-01":               "2026-03-01T00:00:00.000+01:00",
		"2026-03-01 14:30":         "2026-03-01T14:30:00.000+01:00",
		"2026-03-01T14:30:05":      "2026-03-01T14:30:05.000+01:00",
		"2026-03-01T14:30:05.250Z": "2026-03-01T15:30:05.250+01:00",
		"9:30":                     "2026-03-10T09:30:00.000+01:00",
		"23:00:01":                 "2026-03-09T23:00:01.000+01:00",
	} {
		at, err := parseSince(value, now)
		if got := logTime(at.In(now.Location())); err != nil || got != want {
			t.Errorf("%s: got %s, %v", value, got, err)
		}
	}
	for _, value := range []string{"", "10", "-5m", "2026-02-30", "25:00"} {
		if at, err := parseSince(value, now); err == nil {
			t.Errorf("%q was taken for %v", value, at)
		}
	}
}
