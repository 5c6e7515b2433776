package when

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// star is the bit with which the cron library marks a field written as "*". With it on
// either day field a day must match both fields; without it, one of them.
const star = 1 << 63

type cronField struct {
	name      string
	low, high int
}

var cronFields = [5]cronField{{"minute", 0, 59}, {"hour", 0, 23}, {"day of month", 1, 31}, {"month", 1, 12}, {"weekday", 0, 6}}

// ParseSchedule reads five cron fields, a descriptor such as @hourly, or
// "@every DURATION", each with an optional CRON_TZ= or TZ= prefix.
func ParseSchedule(text string) (*Schedule, error) {
	zone, words, err := cutZone(strings.Fields(text))
	if err != nil {
		return nil, err
	}
	s := &Schedule{zone: zone}
	switch {
	case len(words) > 0 && strings.EqualFold(words[0], "@every"):
		s.every, err = ParseDuration(strings.Join(words[1:], ""))
		if err == nil && s.every < time.Second {
			err = errors.New("@every needs 1s or more")
		}
	case len(words) == 1 && strings.EqualFold(words[0], "@reboot"):
		err = errors.New(`@reboot is no schedule; to run a command once at each start of the daemon, ` +
			`replace schedule with enabled = true and restart = "no"`)
	case len(words) == 1 && words[0][0] == '@':
		s.spec, err = parseSpec(strings.ToLower(words[0]))
		if err != nil {
			err = fmt.Errorf("unknown descriptor %q; use @hourly, @daily, @weekly, @monthly, @yearly or @every DURATION", words[0])
		}
	case len(words) == 1:
		err = fmt.Errorf(`%.40q is no schedule; write five fields, as in "30 6 * * mon-fri", or @hourly, @daily, @weekly or @every DURATION`, words[0])
	case len(words) == len(cronFields):
		s.spec, err = parseFields(words)
	default:
		err = fmt.Errorf(`found %d fields; write five (minute, hour, day of month, month, weekday), as in "30 6 * * mon-fri"`, len(words))
	}
	if err != nil {
		return nil, err
	}
	s.text = s.canonical()
	return s, nil
}

func parseSpec(text string) (*cron.SpecSchedule, error) {
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return nil, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("not a cron expression")
	}
	spec.Location = time.UTC
	return spec, nil
}

func parseFields(words []string) (*cron.SpecSchedule, error) {
	for i, field := range cronFields {
		items := strings.Split(words[i], ",")
		for j, item := range items {
			var err error
			items[j], err = field.translate(item)
			if err != nil {
				return nil, fmt.Errorf("%s %q: %w", field.name, words[i], err)
			}
		}
		words[i] = strings.Join(items, ",")
	}
	spec, err := parseSpec(strings.Join(words, " "))
	if err != nil {
		return nil, err
	}
	// Cron goes by the first character of a day field. The library takes "*/2" for no star, and "1,*" for one.
	spec.Dom &^= star
	spec.Dow &^= star
	if strings.ContainsAny(words[2][:1]+words[4][:1], "*?") {
		spec.Dom |= star
	}
	if nextWall(spec, time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("it can never fire, because none of its months has that day; check the third and fourth fields")
	}
	return spec, nil
}

// translate rewrites one item of a crontab list for the library, which lacks
// weekday 7 and long names, and reads "*-5" and "*/90" as something else.
func (f cronField) translate(item string) (string, error) {
	span, stepText, stepped := strings.Cut(item, "/")
	step := 1
	if stepped {
		var err error
		step, err = strconv.Atoi(stepText)
		if err != nil || step < 1 || step > f.high-f.low+1 {
			return "", fmt.Errorf(`a step is from 1 to %d; for a longer interval use @every, as in "@every 90m"`, f.high-f.low+1)
		}
	}
	if span == "*" || span == "?" {
		return item, nil
	}
	from, to, ranged := strings.Cut(span, "-")
	low, err := f.number(from)
	if err != nil {
		return "", err
	}
	high := low
	if ranged {
		high, err = f.number(to)
		if err != nil {
			return "", err
		}
	} else if stepped {
		high = max(low, f.high)
	}
	if f.isWeekday() && high == 0 && low > 0 {
		high = 7
	}
	if low > high {
		return "", fmt.Errorf("a range cannot wrap; write %d-%d,%d-%d", low, max(low, f.high), f.low, high)
	}
	var values []string
	for v := low; v <= high; v += step {
		values = append(values, strconv.Itoa(v%(f.high+1)))
	}
	return strings.Join(values, ","), nil
}

func (f cronField) isWeekday() bool { return f == cronFields[4] }

func (f cronField) number(text string) (int, error) {
	high := f.high
	switch f {
	case cronFields[4]:
		high = 7
		if d, ok := weekday(text); ok {
			return int(d), nil
		}
	case cronFields[3]:
		for m := time.January; m <= time.December; m++ {
			if abbreviates(text, m.String()) {
				return int(m), nil
			}
		}
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < f.low || n > high {
		return 0, fmt.Errorf("%q is not a value from %d to %d", text, f.low, high)
	}
	return n, nil
}

func (f cronField) every(step int) (set uint64) {
	for v := f.low; v <= f.high; v += step {
		set |= 1 << v
	}
	return set
}

func (f cronField) full(set uint64) bool { return set&^star == f.every(1) }

func (f cronField) format(set uint64) string {
	set &^= star
	if f.full(set) {
		return "*"
	}
	if step := bits.TrailingZeros64(set&(set-1)) - f.low; bits.OnesCount64(set) > 2 && set == f.every(step) {
		return "*/" + strconv.Itoa(step)
	}
	return formatRuns(set, strconv.Itoa)
}

// formatRuns writes a set as a list of values and ranges.
func formatRuns(set uint64, name func(int) string) string {
	var items []string
	for set != 0 {
		low := bits.TrailingZeros64(set)
		run := bits.TrailingZeros64(^(set >> low))
		item := name(low)
		if run > 1 {
			item += "-" + name(low+run-1)
		}
		items = append(items, item)
		set &^= 1<<(low+run) - 1
	}
	return strings.Join(items, ",")
}

// formatDayFields writes the two day fields so that one starts with "*" only if a day must match both.
func formatDayFields(c *cron.SpecSchedule) (days, weekdays string) {
	dayField, weekdayField := cronFields[2], cronFields[4]
	needsBoth := (c.Dom|c.Dow)&star != 0
	days, weekdays = dayField.format(c.Dom), weekdayField.format(c.Dow)
	switch {
	case !needsBoth && (days == "*" || weekdays == "*"):
		return "*", "*"
	case !needsBoth:
		return formatRuns(c.Dom, strconv.Itoa), formatRuns(c.Dow, strconv.Itoa)
	case days[0] == '*' || weekdays[0] == '*':
		return days, weekdays
	case c.Dom&(1<<dayField.low) != 0:
		return dayField.formatStarred(c.Dom), weekdays
	default:
		return days, weekdayField.formatStarred(c.Dow)
	}
}

// formatStarred writes a set that holds the field's lowest value as "*/STEP", and then what that leaves out.
func (f cronField) formatStarred(set uint64) string {
	step := 1
	for f.every(step)&^set != 0 {
		step++
	}
	return strings.TrimSuffix(fmt.Sprintf("*/%d,%s", step, formatRuns(set&^star&^f.every(step), strconv.Itoa)), ",")
}

func (s *Schedule) canonical() string {
	words := []string{"@every", FormatDuration(s.every)}
	if c := s.spec; c != nil {
		words = words[:0]
		for i, set := range [...]uint64{c.Minute, c.Hour, c.Dom, c.Month, c.Dow} {
			words = append(words, cronFields[i].format(set))
		}
		words[2], words[4] = formatDayFields(c)
	}
	if s.zone != nil {
		words = slices.Insert(words, 0, "CRON_TZ="+s.zone.String())
	}
	return strings.Join(words, " ")
}
