package spec

import (
	"slices"
	"strings"

	"harness/schema/event"
)

// Replay reads an event file that a person offers to h, by the rules of its source as it is now.
func (s *Snapshot) Replay(h *Harness, eventFile []byte) (*event.Envelope, error) {
	return event.Replay(eventFile, func(source string) (event.Scheme, []string, bool) {
		bound := slices.Contains(h.Triggers, source)
		if name, ok := strings.CutPrefix(source, "webhook."); ok && s.Webhooks[name] != nil {
			return s.Webhooks[name].Verify, s.Webhooks[name].TrustedActors, bound
		}
		return "", nil, bound
	})
}
