package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/schema"
	"harness/spec"
	"harness/spec/pack"
)

func init() { register(packageCommand) }

func packageCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "package",
		Short:   "Install harnesses that others share through git",
		Example: "  harness package install https://example.com/acme/agents.git review\n  harness package list",
	}
	cmd.AddCommand(packageInstallCommand(a), &cobra.Command{
		Use:     "list",
		Short:   "List the installed packages and the harnesses that use them",
		Example: "  harness package list",
		Args:    needs(),
		RunE:    func(*cobra.Command, []string) error { return a.listPackages() },
	}, &cobra.Command{
		Use:     "prune",
		Short:   "Remove the installed packages that no harness uses",
		Example: "  harness package prune",
		Args:    needs(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.prunePackages(cmd.Context()) },
	})
	return cmd
}

// installed is an item of `package list`.
type installed struct {
	Source      string   `json:"source"`
	Version     string   `json:"version,omitempty"`
	Description string   `json:"description,omitempty"`
	Dir         string   `json:"dir"`
	UsedBy      []string `json:"used_by"`
	Error       string   `json:"error,omitempty"`
}

// pinnedBy maps each source to the names of the harnesses that have it.
func pinnedBy(config *spec.Snapshot) map[string][]string {
	users := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(config.Harnesses)) {
		if source := config.Harnesses[name].Source; source != "" {
			users[source] = append(users[source], name)
		}
	}
	return users
}

func (a *app) listPackages() error {
	store := a.places.State.Packages()
	pins, err := pack.List(store)
	if err != nil {
		return err
	}
	users := pinnedBy(spec.Load(a.places.SpecOptions(), nil))
	list := []installed{}
	table := text.NewTable("PACKAGE", "COMMIT", "VERSION", "USED BY", "DESCRIPTION")
	for _, pin := range pins {
		item := installed{Source: pin.String(), Dir: pin.Dir(store), UsedBy: api.OrEmpty(users[pin.String()])}
		var note text.Span
		if p, err := spec.ReadPackage(store, pin); err != nil {
			item.Error, note = err.Error(), text.Bad.Of(err.Error())
		} else {
			item.Version = p.Version
			item.Description = p.Description
			note = text.Plain.Of(p.Description)
		}
		list = append(list, item)
		table.Row(text.Bold.Of(pin.Stable+"/"+pin.Name), text.Dim.Of(pin.SHA[:12]), text.Plain.Of(item.Version),
			text.Plain.Of(strings.Join(item.UsedBy, ", ")), note)
	}
	return a.show(list, func() {
		if len(list) == 0 {
			a.out.Printf("No package is installed. See `harness package install --help`.\n")
			return
		}
		a.out.Table(table)
	})
}

func (a *app) prunePackages(ctx context.Context) error {
	config := spec.Preview(a.places.SpecOptions(), nil)
	if len(config.Errors) > 0 {
		return fmt.Errorf("nothing was removed, because a file with errors may pin a package:\n%w", joinProblems(config.Errors))
	}
	held, err := a.heldByDaemon(ctx)
	if err != nil {
		return err
	}
	store := a.places.State.Packages()
	pins, err := pack.List(store)
	if err != nil {
		return err
	}
	users := pinnedBy(config)
	accepted := pinnedBy(spec.Load(a.places.SpecOptions(), nil))
	removed := []string{}
	for _, pin := range pins {
		if users[pin.String()] != nil || accepted[pin.String()] != nil {
			continue
		}
		if holder := held(pin); holder != "" {
			a.errs.Printf("kept %s, which %s may still be using\n", pin.String(), holder)
			continue
		}
		if err := pack.Remove(store, pin); err != nil {
			return err
		}
		removed = append(removed, pin.String())
	}
	return a.show(removed, func() {
		for _, source := range removed {
			a.out.Printf("removed %s\n", source)
		}
		if len(removed) == 0 {
			a.out.Printf("Nothing to remove.\n")
		}
	})
}

// heldByDaemon returns a function that names a harness which may be using a pin
// although the files no longer have it, or "".
func (a *app) heldByDaemon(ctx context.Context) (func(schema.Pin) string, error) {
	list, _, err := a.client.Harnesses(ctx)
	if err != nil && !errors.Is(err, api.ErrNoDaemon) {
		return nil, err
	}
	options := a.places.SpecOptions()
	options.Restarted = true
	inForce := spec.LastGood(options)
	return func(pin schema.Pin) string {
		for _, h := range list {
			def, live := inForce.Harnesses[h.Name], h.PID != 0 || len(h.InFlight) > 0
			// A process keeps the definition that started it, which may have had an older commit.
			outdated := live && (h.Job || h.Generation != h.ObservedGeneration)
			if def == nil && live || def != nil && (def.Source == pin.String() || outdated && pin.SamePackage(def.Source)) {
				return h.Name
			}
		}
		return ""
	}, nil
}
