package api

import "time"

// How many days a usage report covers.
const (
	DefaultUsageDays = 7
	MaxUsageDays     = 36500
)

// FirstUsageDay returns the date on which a report starts that covers days, at most MaxUsageDays, and ends today.
func FirstUsageDay(days int) string {
	return time.Now().AddDate(0, 0, 1-min(days, MaxUsageDays)).Format(time.DateOnly)
}
