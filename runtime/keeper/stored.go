package keeper

import "time"

// Leftover is a process that the store had on record when a keeper was lost.
type Leftover struct {
	Token    string
	Identity Identity
}

// EndLeftovers ends the trees of an earlier keeper.
func EndLeftovers(leftovers []Leftover, grace time.Duration) error {
	var left []enrolment
	for _, l := range leftovers {
		left = append(left, enrolment{Token: l.Token, Identity: l.Identity, Grace: grace})
	}
	return endLeftovers(left)
}
