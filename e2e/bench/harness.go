package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

const (
	configFile = ".config/harness/harness.toml"
	dropInDir  = ".config/harness/harness_d/"
	stateDir   = ".local/state/harness/"
)

// harness drives the product.
type harness struct {
	*lab
	// config is the global file.
	config string
}

func toJSON(v any) string { return string(must(json.Marshal(v))) }

func residentTable(p program) string {
	return fmt.Sprintf("[harness.%s]\nharness = \"command\"\nargv = %s\nenabled = true\n", p.name, toJSON(p.argv))
}

// scheduleTables declares jobs that are due once a year, so that none fires.
func scheduleTables(n int) string {
	var b strings.Builder
	month := (int(time.Now().Month())+5)%12 + 1
	for i := range n {
		fmt.Fprintf(&b, "[harness.s%d]\nharness = \"command\"\nargv = [\"true\"]\nschedule = \"%d %d %d %d *\"\n", i, i%60, i/60%24, i%28+1, month)
	}
	return b.String()
}

func (h *harness) save(more string) {
	h.config += more
	h.write(configFile, h.config)
}

func (h *harness) prepare(programs []program) {
	var b strings.Builder
	for _, p := range programs {
		b.WriteString(residentTable(p))
	}
	h.save(b.String())
}

func (h *harness) start() { h.daemon(h.harness, "daemon") }

func (h *harness) add(p program) { h.save(residentTable(p)) }

func (h *harness) edit(from, to program) { h.replace(residentTable(from), residentTable(to)) }

func (h *harness) remove(p program) { h.replace(residentTable(p), "") }

func (h *harness) replace(from, to string) {
	h.config = strings.Replace(h.config, from, to, 1)
	h.write(configFile, h.config)
}

func (h *harness) list() []string { return h.cli("list") }

func (h *harness) log(name string) string { return h.path(stateDir + "logs/" + name + ".log") }

func (h *harness) cli(args ...string) []string { return append([]string{h.harness}, args...) }

type daemonStatus struct {
	KeeperPID     int `json:"keeper_pid"`
	ControllerPID int `json:"controller_pid"`
	Harnesses     int
	Listeners     []struct{ Name, URL string }
	ConfigErrors  []struct{ Message string } `json:"config_errors"`
}

// status waits for the daemon to answer, and fails on a config that it did not take.
func (h *harness) status() (s daemonStatus) {
	h.await("the daemon to answer", 10*time.Millisecond, func() bool {
		out, _ := h.command(h.cli("daemon", "status", "--json")...).Output()
		return json.Unmarshal(out, &s) == nil && s.ControllerPID > 0
	})
	if len(s.ConfigErrors) > 0 {
		check(fmt.Errorf("the config was rejected: %s", s.ConfigErrors[0].Message))
	}
	return s
}

func (h *harness) pids() []int {
	s := h.status()
	return []int{s.KeeperPID, s.ControllerPID}
}

// serve starts the daemon on config and returns once it answers.
func (l *lab) serve(config string) *harness {
	h := &harness{lab: l}
	h.save(config)
	h.start()
	h.status()
	return h
}

// saveOne times a new drop-in, from its save to its process.
func (h *harness) saveOne(n int) figure {
	return median(n, func(i int) figure {
		h.sleep(100 * time.Millisecond)
		p := h.resident(fmt.Sprint("added", i))
		return h.untilReport(p.name, func() { h.write(dropInDir+p.name+".toml", residentTable(p)) })
	})
}
