package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/spec"
	"harness/status"
)

// resolve returns PROJECT/NAME for the short name of a harness of the project
// that holds the current directory, and any other name as it is. It needs no daemon.
func (a *app) resolve(ctx context.Context, name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	project := a.currentProject()
	if project == "" {
		return name
	}
	full := project + "/" + name
	_, err := a.client.Describe(ctx, full)
	if err != nil && !api.HasCode(err, api.CodeNotFound) {
		_, err = os.Stat(a.places.State.Log(full))
	}
	if err != nil {
		return name
	}
	return full
}

// currentProject names the nearest registered project at or above the current directory,
// within its repository, or is "".
func (a *app) currentProject() string {
	projects := a.places.Projects()
	dir, err := os.Getwd()
	if len(projects) == 0 || err != nil {
		return ""
	}
	byRoot := map[string]string{}
	for name, root := range projects {
		byRoot[resolveLinks(root)] = name
	}
	for at := range spec.ProjectDirs(resolveLinks(dir)) {
		if name := byRoot[at]; name != "" {
			return name
		}
	}
	return ""
}

// resolveLinks resolves the links in path, where it can.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// completeName is the ValidArgsFunction of a command whose first argument is a harness.
func (a *app) completeName(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeNames(cmd, args, prefix)
}

// completeNames is the ValidArgsFunction of a command whose arguments are all harnesses.
func (a *app) completeNames(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if a.locate() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	// Tab completion must not hang the shell.
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	list, _, _ := a.client.Harnesses(ctx)
	project := a.currentProject()
	var names []string
	offer := func(name string, h *status.Harness) {
		if strings.HasPrefix(name, prefix) && !slices.Contains(args, name) {
			names = append(names, cobra.CompletionWithDesc(name, text.Safe(cmp.Or(h.Description, string(h.State)))))
		}
	}
	for i := range list {
		offer(list[i].Name, &list[i])
		if short, ok := strings.CutPrefix(list[i].Name, project+"/"); ok {
			offer(short, &list[i])
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
