package when

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func instant(text string) time.Time {
	t, err := time.Parse("2006-01-02 15:04 -0700", text)
	if err != nil {
		panic(err)
	}
	return t
}

func schedule(t interface{ Fatalf(string, ...any) }, text string) *Schedule {
	s, err := ParseSchedule(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return s
}

func TestSchedulesOfEqualMeaningHaveOneSpelling(t *testing.T) {
	for want, spellings := range map[string][]string{
		"0 0 * * *":                       {"@daily", " @DAILY ", "@midnight", "00 00 1-31 * *", "0\t0  * * 0-7", "0 0 13 * mon-sun", "0 */24 * * *"},
		"0 * * * *":                       {"@hourly", "*/60 * * * *", "0 0-23 ? * *"},
		"0 9 * * 0":                       {"0 9 * * 7", "0 9 * * Sunday", "0 9 * * SUN-sun", "0 9 * * 0,7"},
		"0 9 * * 0,6":                     {"0 9 * * sat-sun", "0 9 * * 6-7"},
		"0 9 * * 1-5":                     {"0 9 * * mOn-Friday", "0 9 * * 5,4,3,2,1"},
		"0 9 * * 1,3,5":                   {"0 9 * * 1/2"},
		"*/15 * * 1-2 *":                  {"0,15,30,45 * * january-FEB *", "0/15 * * 1,2 *"},
		"0 0 13 * 5":                      {"0 0 13 * fri"},
		"0 0 */2 * 1":                     {"0 0 */2,3 * mon"},
		"0 0 1,11,21,31 * 1":              {"0 0 1-31/10 * 1"},
		"0 0 */20,5 * 1":                  {"0 0 */31,5,21 * 1"},
		"0 0 13 * */7":                    {"0 0 13 * */7,sun"},
		"@every 1h30m":                    {"@every 90m", "@EVERY 1h 30m", "@every 5400s"},
		"@every 2d":                       {"@every 48h", "@every 1d24h"},
		"CRON_TZ=Europe/Berlin 0 6 * * *": {"TZ=Europe/Berlin\t0\t6\t*\t*\t*", "cron_tz=Europe/Berlin 0 6 * * *"},
	} {
		for _, text := range append(spellings, want) {
			if got := schedule(t, text).String(); got != want {
				t.Errorf("%q reads as %q, want %q", text, got, want)
			}
		}
	}
}

func TestBadSchedulesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "found 0 fields",
		"CRON_TZ=UTC":                "found 0 fields", // panics the library
		"TZ=":                        "unknown time zone",
		"CRON_TZ= 0 0 * * *":         "unknown time zone",
		"TZ=PST 0 0 * * *":           "unknown time zone",
		"TZ=Local 0 0 * * *":         "unknown time zone",
		"TZ=UTC TZ=UTC 0 0 * *":      "minute",
		"TZ=../etc/passwd 0 0 * * *": "unknown time zone",
		"0 0 30 2 *":                 "never fire", // spins other schedulers
		"0 0 31 4,6 *":               "never fire",
		", 0 * * *":                  "minute",
		"0 22-2 * * *":               "write 22-23,0-2",
		"*/90 * * * *":               "@every 90m",
		"*/0 * * * *":                "a step",
		"*-5 * * * *":                "minute",
		"0 0 L * *":                  "day of month",
		"0 0 * * 8":                  "weekday",
		"0 0 0 * * *":                "found 6 fields",
		"daily":                      "@daily",
		"@reboot":                    "enabled = true",
		"@often":                     "unknown descriptor",
		"@every":                     "not a duration",
		"@every 0s":                  "1s or more",
		"@every 100ms":               "1s or more",
		"@every -5m":                 "not a duration",
		"@every 200000d":             "not a duration",
	} {
		if _, err := ParseSchedule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestWindowsAroundClockChanges(t *testing.T) {
	for name, c := range map[string]struct {
		schedule, from string
		want           []string
	}{
		"a skipped time runs once, shifted by the gap": {"TZ=America/New_York 30 2 * * *", "2027-03-13 12:00 -0500",
			[]string{"2027-03-14 03:30 -0400", "2027-03-15 02:30 -0400"}},
		"the same east of Greenwich": {"TZ=Europe/Berlin 30 2 * * *", "2027-03-28 03:10 +0200",
			[]string{"2027-03-28 03:30 +0200", "2027-03-29 02:30 +0200"}},
		"a shifted time that meets another runs once": {"TZ=America/New_York 30 2,3 * * *", "2027-03-14 00:00 -0500",
			[]string{"2027-03-14 03:30 -0400", "2027-03-15 02:30 -0400"}},
		"a repeated time runs the first time": {"TZ=America/New_York 30 1 * * *", "2027-11-07 00:00 -0400",
			[]string{"2027-11-07 01:30 -0400", "2027-11-08 01:30 -0500"}},
		"also when asked within the repeat": {"TZ=Europe/Berlin 30 2 * * *", "2027-10-31 02:10 +0100",
			[]string{"2027-11-01 02:30 +0100"}},
		"hourly follows real time in autumn": {"TZ=America/New_York @hourly", "2027-11-07 00:30 -0400",
			[]string{"2027-11-07 01:00 -0400", "2027-11-07 01:00 -0500", "2027-11-07 02:00 -0500"}},
		"hourly follows real time in spring": {"TZ=America/New_York 30 * * * *", "2027-03-14 01:00 -0500",
			[]string{"2027-03-14 01:30 -0500", "2027-03-14 03:30 -0400", "2027-03-14 04:30 -0400"}},
		"a skipped midnight keeps the weekday": {"TZ=Africa/Cairo 0 9 * * 5", "2027-04-28 00:00 +0200",
			[]string{"2027-04-30 09:00 +0300", "2027-05-07 09:00 +0300"}},
		"a deleted day": {"TZ=Pacific/Apia 0 9 * * *", "2011-12-29 10:00 -1000",
			[]string{"2011-12-31 09:00 +1400", "2012-01-01 09:00 +1400"}},
		"leap days eight years apart": {"TZ=Europe/Berlin 0 0 29 2 *", "2096-03-01 00:00 +0100", []string{"2104-02-29 00:00 +0100"}},
		"the last day of a far leap year": {"TZ=Europe/Berlin 0 12 * * *", "2040-12-30 13:00 +0100",
			[]string{"2040-12-31 12:00 +0100", "2041-01-01 12:00 +0100"}},
		"a day field that starts with a star must match as well": {"0 0 */2 * 1", "2027-01-01 00:00 +0000",
			[]string{"2027-01-11 00:00 +0000", "2027-01-25 00:00 +0000", "2027-02-01 00:00 +0000"}},
		"the same days with no star are an alternative": {"0 0 1-31/2 * 1", "2027-01-01 00:00 +0000",
			[]string{"2027-01-03 00:00 +0000", "2027-01-04 00:00 +0000", "2027-01-05 00:00 +0000"}},
		"a star later in the list is none":           {"0 0 1,* * 1", "2027-01-01 00:00 +0000", []string{"2027-01-02 00:00 +0000"}},
		"leap Sundays forty years apart":             {"0 0 29 2 */7", "2088-03-01 00:00 +0000", []string{"2128-02-29 00:00 +0000"}},
		"no prefix means the zone of the time given": {"0 11 * * *", "2027-01-02 09:00 +0530", []string{"2027-01-02 11:00 +0530"}},
	} {
		s, at := schedule(t, c.schedule), instant(c.from)
		for _, want := range c.want {
			if at = s.Next(at); !at.Equal(instant(want)) {
				t.Errorf("%s: got %v, want %s", name, at, want)
			}
		}
	}
}

func TestDue(t *testing.T) {
	for name, c := range map[string]struct {
		schedule, mark, now string
		count               int
		last                string
	}{
		"loading only arms a schedule":        {"0 11 * * *", "2027-01-02 09:00 +0000", "2027-01-02 09:00 +0000", 0, ""},
		"an edit counts from its own moment":  {"35 6 * * *", "2027-01-02 10:00 +0000", "2027-01-02 10:01 +0000", 0, ""},
		"a window is not decided twice":       {"0 11 * * *", "2027-01-02 11:00 +0000", "2027-01-02 11:00 +0000", 0, ""},
		"a clock set back brings nothing":     {"@every 5s", "2027-01-02 11:00 +0000", "2027-01-02 10:00 +0000", 0, ""},
		"a jump gives one count, not a burst": {"@every 5s", "2027-01-02 10:00 +0000", "2027-01-02 11:00 +0000", 720, "2027-01-02 11:00 +0000"},
		"@every keeps its phase":              {"@every 1h", "2027-01-02 10:07 +0000", "2027-01-02 12:30 +0000", 2, "2027-01-02 12:07 +0000"},
		"a late run knows its day":            {"55 23 * * *", "2027-01-02 23:50 +0000", "2027-01-03 00:10 +0000", 1, "2027-01-02 23:55 +0000"},
		"decades of minutes":                  {"TZ=Europe/Berlin * * * * *", "2000-01-01 00:00 +0000", "2027-01-01 00:00 +0000", 9862 * 1440, "2027-01-01 00:00 +0000"},
	} {
		count, last := schedule(t, c.schedule).Due(instant(c.mark), instant(c.now))
		if count != c.count || (c.last == "") != last.IsZero() || c.last != "" && !last.Equal(instant(c.last)) {
			t.Errorf("%s: got %d ending %v, want %d ending %s", name, count, last, c.count, c.last)
		}
	}
}

// nearClockChange draws a minute of the day or two before some zone's clock changes.
func nearClockChange(t *rapid.T) time.Time {
	name := rapid.SampledFrom([]string{"America/New_York", "Europe/Berlin", "Africa/Cairo", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Europe/Dublin"}).Draw(t, "zone")
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	_, change := time.Date(rapid.IntRange(2025, 2045).Draw(t, "year"), rapid.SampledFrom([]time.Month{2, 7}).Draw(t, "month"), 1, 0, 0, 0, 0, zone).ZoneBounds()
	return change.Add(-time.Duration(rapid.IntRange(-90, 2000).Draw(t, "before")) * time.Minute)
}

// The oracle watches the clock minute by minute, as a person with a watch would.
func TestPropertyWindowsAgreeWithWatchingTheClock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := nearClockChange(t)
		minutes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 15, 30, 59}), 1, 3).Draw(t, "minutes")
		hours := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 2, 3, 9, 23}), 0, 3).Draw(t, "hours")
		list := func(values []int) string {
			if len(values) == 0 {
				return "*"
			}
			return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ",")
		}
		s := schedule(t, list(minutes)+" "+list(hours)+" * * *")
		matches := func(wall time.Time) bool {
			return slices.Contains(minutes, wall.Minute()) && (len(hours) == 0 || slices.Contains(hours, wall.Hour()))
		}

		end := from.Add(3 * day)
		fires := map[int64]bool{}
		var highest time.Time
		for at := from.Add(-4 * time.Hour); !at.After(end); at = at.Add(time.Minute) {
			wall := at.UTC().Add(offsetAt(at))
			if matches(wall) && (len(hours) == 0 || wall.After(highest)) {
				fires[at.Unix()] = true
			}
			for late := time.Duration(0); len(hours) > 0 && !highest.IsZero() && highest.Add(late+time.Minute).Before(wall); late += time.Minute {
				if matches(highest.Add(late + time.Minute)) {
					fires[at.Add(late).Unix()] = true
				}
			}
			highest = later(highest, wall)
		}

		count, previous := 0, from
		for at := from.Add(time.Minute); !at.After(end); at = at.Add(time.Minute) {
			if fires[at.Unix()] {
				if got := s.Next(previous); !got.Equal(at) {
					t.Fatalf("after %v: got %v, want %v", previous, got, at)
				}
				count, previous = count+1, at
			}
		}
		if got, last := s.Due(from, end); got != count || !last.Equal(previous) {
			t.Fatalf("Due: got %d ending %v, want %d ending %v", got, last, count, previous)
		}
	})
}

func TestPropertyTheCanonicalFormKeepsTheDayRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		field := func(name string) string {
			item := rapid.SampledFrom([]string{"*", "*/2", "*/3", "*/5", "*/7", "1", "4", "1-6/2", "2-6"})
			return strings.Join(rapid.SliceOfN(item, 1, 3).Draw(t, name), ",")
		}
		s := schedule(t, "0 0 "+field("days")+" * "+field("weekdays"))
		again := schedule(t, s.String())
		at := instant("2027-01-01 00:00 +0000")
		for range 40 {
			if got, want := again.Next(at), s.Next(at); !got.Equal(want) || again.String() != s.String() {
				t.Fatalf("%q, written as %q, gives %v, want %v", s, again, got, want)
			}
			at = s.Next(at)
		}
	})
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{"90s": "1m30s", "1h30m": "1h30m", "7d": "7d", "1.5d": "36h", "1d12h": "36h", "0": "0s", "600s": "10m", "250ms": "250ms"} {
		if d, err := ParseDuration(text); err != nil || FormatDuration(d) != want {
			t.Errorf("%q: got %s, %v; want %s", text, FormatDuration(d), err, want)
		}
	}
	for _, text := range []string{"", "30", "d", "-1s", "-1d", "1d-1h", "1h2d", "1w", "5 minutes"} {
		if d, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, d)
		}
	}
}

func FuzzSchedule(f *testing.F) {
	for _, seed := range []string{"CRON_TZ=UTC", "TZ=Europe/Berlin 30 2 * * mon-sun", "@every 1d", "@weekly", "*/7 1-5/2 29 feb 7", "0 0 */2 * 1"} {
		f.Add(seed)
	}
	from := instant("2027-03-27 12:00 +0000")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ParseSchedule(text)
		if err != nil {
			return
		}
		again, next := schedule(t, s.String()), s.Next(from)
		if !next.After(from) || again.String() != s.String() || !again.Next(next).Equal(s.Next(next)) {
			t.Fatalf("%q is %q, then %q; its next window is %v", text, s, again, next)
		}
		if count, last := s.Due(from, next); count != 1 || !last.Equal(next) {
			t.Fatalf("%q: %d windows up to the first", text, count)
		}
	})
}
