package result

// Gap says why what was counted of an agent's spending may be short.
type Gap string

// The causes of a gap.
const (
	// GapMissing is a transcript that was not found, or that an argument switched off.
	GapMissing Gap = "missing"
	// GapUnreadable is a transcript of which a part could not be read.
	GapUnreadable Gap = "unreadable"
	// GapTimeout is a last reading that did not end in time.
	GapTimeout Gap = "timeout"
	// GapNoPrice is a CLI that gave its calls no price, and keeps no count of tokens to work one out from.
	GapNoPrice Gap = "no_price"
	// GapNoTrace is a process that ended with no sign of its CLI, which may never have got as far as a call.
	GapNoTrace Gap = "no_trace"
)
