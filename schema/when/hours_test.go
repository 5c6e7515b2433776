package when

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func hours(t interface{ Fatalf(string, ...any) }, text string) *Hours {
	h, err := ParseHours(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return h
}

func TestHoursOpenAndClose(t *testing.T) {
	const office = "TZ=Europe/Berlin Mon-Fri 09:00-18:00; Sat 22:00-02:00"
	for _, c := range []struct {
		hours, now string
		open       bool
		until      string
	}{
		{office, "2027-01-04 08:59 +0100", false, "2027-01-04 09:00 +0100"},
		{office, "2027-01-04 08:00 +0000", true, "2027-01-04 18:00 +0100"},
		{office, "2027-01-08 18:00 +0100", false, "2027-01-09 22:00 +0100"},
		{office, "2027-01-10 01:00 +0100", true, "2027-01-10 02:00 +0100"},
		{office, "2027-01-10 02:00 +0100", false, "2027-01-11 09:00 +0100"},
		{office, "2027-03-28 01:00 +0100", true, "2027-03-28 03:00 +0200"},
		{"Fri-Mon 00:00-24:00", "2027-01-09 12:00 +0000", true, "2027-01-12 00:00 +0000"},
		{"sun 22:00-06:00", "2027-01-03 23:00 -0500", true, "2027-01-04 06:00 -0500"},
		{"00:00-12:00; 12:00-24:00", "2027-01-03 23:00 +0000", true, ""},
		{"TZ=America/New_York 01:00-01:30", "2027-11-07 01:45 -0400", false, "2027-11-08 01:00 -0500"},
		{"TZ=America/New_York 02:00-02:30", "2027-03-14 01:00 -0500", false, "2027-03-15 02:00 -0400"},
	} {
		open, until := hours(t, c.hours).Open(instant(c.now))
		if open != c.open || (c.until == "") != until.IsZero() || c.until != "" && !until.Equal(instant(c.until)) {
			t.Errorf("%q at %s: got %v until %v, want %v until %s", c.hours, c.now, open, until, c.open, c.until)
		}
	}
}

func TestHoursOfEqualMeaningHaveOneSpelling(t *testing.T) {
	for want, spellings := range map[string][]string{
		"Mon-Fri 09:00-18:00":     {" monday - FRIDAY  9:00 - 18:00 ;", "Mon-Fri 09:00-13:00; Fri, Mon-Thu 12:00-18:00"},
		"22:00-06:00":             {"Mon-Sun 22:00-24:00; 00:00-06:00"},
		"Mon,Sat-Sun 00:00-24:00": {"Sat-Mon 00:00-24:00"},
		"TZ=UTC Sun 22:00-02:00":  {"CRON_TZ=UTC Mon 00:00-02:00; Sun 22:00-00:00"},
	} {
		for _, text := range append(spellings, want) {
			if got := hours(t, text).String(); got != want {
				t.Errorf("%q reads as %q, want %q", text, got, want)
			}
		}
	}
}

func TestBadHoursAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"TZ=UTC": "no window", ";": "no window", "Mon-Fri": "no times", "9-17": "HH:MM", "09:00": "HH:MM", "24:00-02:00": "only as an end",
		"09:00-25:00": "HH:MM", "09:00-09:00": "00:00-24:00", "Mo 09:00-10:00": "not a day", "TZ=Mars 09:00-10:00": "unknown time zone",
		"09:00-10:00, 11:00-12:00": "HH:MM",
	} {
		if _, err := ParseHours(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestPropertyHoursFlipExactlyWhenTheySay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := nearClockChange(t)
		clock := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"00:00", "00:30", "01:30", "02:00", "02:15", "03:00", "23:30"}), 2, 2, rapid.ID).Draw(t, "clock")
		h := hours(t, fmt.Sprintf("%s %s-%s", rapid.SampledFrom([]string{"", "Sat-Mon", "Thu-Sun"}).Draw(t, "days"), clock[0], clock[1]))
		open, until := h.Open(now)
		for at := now; !at.After(until); at = at.Add(time.Minute) {
			if state, _ := h.at(at); (state == open) == at.Equal(until) {
				t.Fatalf("%v until %v, but %v at %v", open, until, state, at)
			}
		}
	})
}

func FuzzHours(f *testing.F) {
	for _, seed := range []string{"TZ=Europe/Berlin Mon-Fri 09:00-18:00; Sat 22:00-02:00", "Fri-Tue,Thu 00:00-24:00", "Sun 12:00-24:00; Mon 00:00-13:00"} {
		f.Add(seed)
	}
	now := instant("2027-03-27 12:00 +0000")
	f.Fuzz(func(t *testing.T, text string) {
		h, err := ParseHours(text)
		if err != nil {
			return
		}
		if again := hours(t, h.String()); !slices.Equal(again.open, h.open) {
			t.Fatalf("%q is written %q, which means something else", text, h)
		}
		if open, until := h.Open(now); !until.IsZero() {
			if then, _ := h.Open(until); then == open || !until.After(now) {
				t.Fatalf("%q does not flip at %v", text, until)
			}
		}
	})
}
