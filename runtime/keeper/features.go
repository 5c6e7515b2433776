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
// a field that it does not know, so each new demand of a config needs a Feature in Command.requires.
type Feature string

// The features. Their values are part of the protocol.
const (
	FeatureWatchdog     Feature = "watchdog"
	FeatureSpawnLimits  Feature = "spawn-limits"
	FeatureRestoreState Feature = "restore-state"
	FeatureWholeTree    Feature = "whole-tree"
	FeatureStopPolicy   Feature = "stop-policy"
	FeatureTreeLimits   Feature = "tree-limits"
)

// features completes the sentence "The keeper cannot ..." for each feature of this release.
var features = map[Feature]string{
	FeatureWatchdog:     "replace a controller that hangs (the watchdog)",
	FeatureSpawnLimits:  "outlast the limits on processes and open files",
	FeatureRestoreState: "restore its lock and roster if they are deleted",
	FeatureWholeTree:    "end all that a resident started, or spare what a job put in the background",
	FeatureStopPolicy:   "apply stop_signal and stop_target",
	FeatureTreeLimits:   "apply max_memory and max_processes",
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

// requires lists the features without which a command must not start. FeatureWholeTree is not among
// them: no config asks for it, and under an older keeper a process goes on as it did before the upgrade.
func (c Command) requires() (required []Feature) {
	if !c.Stop.isDefault() {
		required = append(required, FeatureStopPolicy)
	}
	if c.Limits != (Limits{}) {
		required = append(required, FeatureTreeLimits)
	}
	return required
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
