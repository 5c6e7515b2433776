package status

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
)

// Incident is a fault of the state directory that the daemon has found and worked around.
// Each is a file there, which `harness doctor` reports until the operator removes it.
type Incident struct {
	// File is a name in the state directory.
	File string
	Text string
}

// ReportIncident logs a fault and writes its file.
func (d Dir) ReportIncident(log logr.Logger, text string) {
	log.Info(text, "level", "warn")
	file, err := os.CreateTemp(string(d), "incident-"+timestamp(time.Now())+"-*.txt")
	if err == nil {
		_, err = file.WriteString(text + "\n")
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		log.Error(err, "cannot write the incident's file")
	}
}

// Incidents lists the incidents, oldest first.
func (d Dir) Incidents() []Incident {
	names, _ := fs.Glob(os.DirFS(string(d)), "incident-*.txt") // the pattern is well-formed
	var incidents []Incident
	for _, name := range names {
		if text, err := os.ReadFile(d.join(name)); err == nil && len(text) > 0 {
			incidents = append(incidents, Incident{File: name, Text: strings.TrimSpace(string(text))})
		}
	}
	return incidents
}
