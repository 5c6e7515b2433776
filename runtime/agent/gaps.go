package agent

import "harness/schema/result"

// gap says why t, the totals of w's process, may be short, or is "".
func (w *watch) gap(t Totals) result.Gap {
	streamTellsAll := len(w.streamed.bills) > 0 && !w.hasUnstreamedSession()
	streamStillCounts := len(w.streamed.calls) > 0 && !w.final
	switch {
	case w.Claims.Gap != "":
		return w.Claims.Gap
	case w.lostRecords && !streamTellsAll && !streamStillCounts:
		return result.GapUnreadable
	// The cost of a call is written a moment after the call itself.
	case w.adapter.NoTokens && t.CostUSD == nil && (t.Calls > 1 || t.Calls == 1 && w.final):
		return result.GapNoPrice
	case !w.final || streamTellsAll:
		return ""
	case t.Calls == 0 && !w.streamed.lastSuccess.IsZero(), w.hasUnstreamedSession() && !w.recorded.includes(w.streamed):
		return result.GapMissing
	case t.Sessions == 0 && t.Calls == 0 && len(t.Errors) == 0 && !t.Ending.NoWork:
		return result.GapNoTrace
	}
	return ""
}

// hasUnstreamedSession reports whether the process owns a session of which its stream says nothing.
func (w *watch) hasUnstreamedSession() bool {
	for _, s := range w.topSessions() {
		if len(w.ids) > 0 && !w.ids[s.id] {
			return true
		}
	}
	return false
}
