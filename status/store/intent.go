package store

import (
	"encoding/json"
	"errors"

	"harness/status"
)

const intentSetting = "intent"

// PutIntent stores the run store's copy of the operator's intent.
func (t *Tx) PutIntent(i *status.Intent) { t.PutSetting(intentSetting, t.encode(i)) }

// LoadIntent returns the later of the two copies of the operator's intent.
// lost is true if state.json is damaged and the store has no copy.
func (s *Store) LoadIntent() (intent *status.Intent, lost bool, err error) {
	text, err := s.Setting(intentSetting)
	if err != nil {
		return nil, false, err
	}
	stored := new(status.Intent)
	hasCopy := json.Unmarshal([]byte(text), stored) == nil

	intent, err = status.ReadIntent(s.dir)
	switch {
	case errors.Is(err, status.ErrDamaged):
		return stored.Clone(), !hasCopy, nil
	case err != nil:
		return nil, false, err
	case intent.Revision < stored.Revision:
		return stored.Clone(), false, nil
	}
	return intent, false, nil
}
