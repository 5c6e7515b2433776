// Command extras writes what a release ships beside the binary into a directory:
// man pages, completion scripts and the packaged user unit. It is a program of its
// own so that harness does not link, and start, a Markdown renderer.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"harness/cmd/harness/internal/cli"
	"harness/cmd/harness/internal/service"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: extras DIR")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	man, completions := filepath.Join(dir, "man"), filepath.Join(dir, "completions")
	unit, err := service.Unit(service.Daemon{Executable: "/usr/bin/harness"})
	root := cli.Commands()
	root.DisableAutoGenTag = true
	return errors.Join(
		err,
		os.MkdirAll(man, 0o755),
		os.MkdirAll(completions, 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Harness", Manual: "Harness Manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "harness.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_harness")),
		root.GenFishCompletionFile(filepath.Join(completions, "harness.fish"), true),
		os.WriteFile(filepath.Join(dir, "harness.service"), []byte(unit), 0o644),
	)
}
