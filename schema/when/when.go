// Package when turns schedules and operating hours into points in time.
package when

// Schedule is a parsed schedule.
type Schedule struct{}

// Hours is a parsed operating_hours value.
type Hours struct{}
