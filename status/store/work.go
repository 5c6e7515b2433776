package store

import "harness/status"

// notKeptForWork is the condition on a row that pruning may delete it.
const notKeptForWork = "record ->> 'kept_for_work' IS NULL"

// KeptForWork returns the runs past keep_runs whose work is not known to exist elsewhere, oldest first.
func (r *Reader) KeptForWork() ([]status.Record, error) {
	if r.outdated {
		return nil, nil
	}
	return query(r, scanRecord, `SELECT record FROM runs INDEXED BY runs_worktree
		WHERE worktree IS NOT NULL AND retained = 1 AND NOT `+notKeptForWork+" ORDER BY seq")
}
