package keeper

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// renewKeeper is the upgrade step for a keeper, which `harness daemon restart` leaves running.
const renewKeeper = "stop the daemon and start it again"

// ErrOldKeeper says that the running keeper is of a release that lacks a Feature.
var ErrOldKeeper = errors.New("the running keeper is too old")

// Feature is something that a keeper can do and the keeper of 0.1.0 cannot. An older keeper skips
// a field that it does not know, so each new field of a spawn needs a Feature in Command.Requires.
type Feature string

// The features. Their values are part of the protocol.
const (
	FeatureWatchdog     Feature = "watchdog"
	FeatureSpawnLimits  Feature = "spawn-limits"
	FeatureRestoreState Feature = "restore-state"
)

// features completes the sentence "The keeper cannot ..." for each feature of this release.
var features = map[Feature]string{
	FeatureWatchdog:     "replace a controller that hangs (the watchdog)",
	FeatureSpawnLimits:  "outlast the limits on processes and open files",
	FeatureRestoreState: "restore its lock and roster if they are deleted",
}

func allFeatures() []Feature { return slices.Sorted(maps.Keys(features)) }

// Lacks describes what the keeper of this release can do and the running one cannot.
func (i Info) Lacks() []string {
	var lacks []string
	for _, feature := range allFeatures() {
		if !slices.Contains(i.Features, feature) {
			lacks = append(lacks, features[feature])
		}
	}
	return lacks
}

// require returns ErrOldKeeper, with the upgrade step, unless the keeper has all of the features.
func (i Info) require(required []Feature) error {
	for _, feature := range required {
		if !slices.Contains(i.Features, feature) {
			return fmt.Errorf("%w: %s cannot %s; %s", ErrOldKeeper, i.Version, features[feature], renewKeeper)
		}
	}
	return nil
}
