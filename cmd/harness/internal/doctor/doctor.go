// Package doctor looks for whatever would keep Harness from working, and says what to do about each.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/version"
	"harness/schema"
	"harness/schema/event"
	"harness/spec"
	"harness/status"
)

// Level is how much a Row matters.
type Level string

// The levels. Fail is for something that does not work now.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// Row is one finding. Fix is present unless the level is OK.
type Row struct {
	Status  Level  `json:"status"`
	Check   string `json:"check"`
	Harness string `json:"harness,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

type exam struct {
	places places.Places
	config *spec.Snapshot
	// daemon is nil when none answers, and then harnesses and sources are empty.
	daemon    *api.Daemon
	daemonErr error
	harnesses []status.Harness
	sources   []status.Source

	check string
	rows  []Row
}

// Examine runs every check. It changes nothing, and needs no daemon.
func Examine(ctx context.Context, p places.Places, client *api.Client) []Row {
	e := &exam{places: p, config: spec.Load(p.SpecOptions(), nil)}
	e.daemonErr = e.ask(ctx, client)
	for _, c := range []struct {
		name string
		// run adds its findings, and returns what to say if there were none.
		run func() string
	}{
		{"config", e.checkConfig},
		{"daemon", e.checkDaemon},
		{"executables", e.checkExecutables},
		{"environment", e.checkEnvironment},
		{"harnesses", e.checkHarnesses},
		{"events", e.checkEvents},
		{"fence", e.checkFence},
		{"secrets", e.checkSecrets},
		{"listeners", e.checkListeners},
		{"sources", e.checkSources},
		{"alerts", e.checkAlerts},
		{"storage", e.checkStorage},
		{"worktrees", e.checkWorktrees},
	} {
		e.check = c.name
		before := len(e.rows)
		if fine := c.run(); len(e.rows) == before && fine != "" {
			e.add(OK, "", fine, "")
		}
	}
	return e.rows
}

func (e *exam) ask(ctx context.Context, client *api.Client) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Second, errors.New("the daemon has not answered in 10s"))
	defer cancel()
	d, err := client.Daemon(ctx)
	if err != nil {
		return err
	}
	if e.harnesses, _, err = client.Harnesses(ctx); err != nil {
		return err
	}
	e.daemon = &d
	e.sources, err = client.Triggers(ctx)
	return err
}

func (e *exam) add(level Level, harness, message, fix string) {
	e.rows = append(e.rows, Row{level, e.check, harness, message, fix})
}

// declared returns the harnesses of the config, by name.
func (e *exam) declared() []*spec.Harness { return byName(e.config.Harnesses) }

func byName[T any](m map[string]T) []T {
	values := make([]T, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}

// some is the all-clear for n things, and "" for none.
func some(n int, noun, predicate string) string {
	if n == 0 {
		return ""
	}
	return text.Count(n, noun) + predicate
}

func (e *exam) checkConfig() string {
	problems := slices.Clone(e.config.Errors)
	if e.daemon != nil {
		// The daemon also knows of conflicts with what is in force.
		for _, p := range e.daemon.ConfigErrors {
			if !slices.ContainsFunc(e.config.Errors, func(q schema.Problem) bool { return q.File == p.File }) {
				problems = append(problems, p)
			}
		}
	}
	for _, p := range problems {
		e.add(Fail, "", e.places.Short(p.Error()), "Mend the file and save it. Until then its last good version stays in force.")
	}
	for _, p := range e.config.Warnings {
		e.add(Warn, "", e.places.Short(p.Error()), "Change the file as that says, unless you mean it so.")
	}
	path := e.places.Short(e.places.Config)
	if _, err := os.Stat(e.places.Config); err != nil && len(e.config.Harnesses) == 0 {
		return "no config yet; the daemon reads " + path + " once you save it"
	}
	return fmt.Sprintf("%s is valid, with %s", path, text.Count(len(e.config.Harnesses), "harness"))
}

func (e *exam) checkDaemon() string {
	switch {
	case errors.Is(e.daemonErr, api.ErrNoDaemon):
		e.add(Warn, "", "not running, so nothing starts or fires", "Run `harness daemon --detach`, or `harness service install` to have it start at every login.")
		return ""
	case e.daemonErr != nil:
		e.add(Fail, "", e.daemonErr.Error(), "See its log: "+e.places.Short(e.places.State.DaemonLog())+", or that of the service.")
		return ""
	}
	d := e.daemon
	if d.Version != version.String() {
		e.add(Warn, "", fmt.Sprintf("runs version %s, and this binary is %s", d.Version, version.String()),
			"Run `harness daemon restart`; every process keeps running.")
	}
	if d.Config != e.places.Config {
		e.add(Warn, "", fmt.Sprintf("reads %s, and these checks read %s", e.places.Short(d.Config), e.places.Short(e.places.Config)),
			"Give both the same --config or HARNESS_CONFIG.")
	}
	e.checkKeeper()
	fine := fmt.Sprintf("running version %s (pid %d)", d.Version, d.KeeperPID)
	if d.KeeperVersion != d.Version {
		fine += "; its keeper stays at " + d.KeeperVersion + " until the daemon is next stopped"
	}
	return fine
}

func (e *exam) checkHarnesses() string {
	explained := map[string]bool{}
	for _, row := range e.rows {
		explained[row.Harness] = row.Status == Fail
	}
	failing := 0
	for _, h := range e.harnesses {
		logs := "See `harness logs " + h.Name + "`"
		switch {
		case explained[h.Name]:
			failing++
		case h.State == status.Failed || h.State == status.Flapping:
			e.add(Fail, h.Name, fmt.Sprintf("%s is %s: %s", h.Name, h.State, text.Beside(h.Name, h.Note)), logs+", mend the cause, then `harness restart "+h.Name+"`.")
		case h.Job && h.ConsecutiveFailures > 0 && !slices.ContainsFunc(h.Conditions, cannotStart):
			e.add(Warn, h.Name, fmt.Sprintf("%s has had %s in a row", h.Name, text.Count(h.ConsecutiveFailures, "failed run")),
				logs+", then `harness retry "+h.Name+" --failed`.")
		}
		for _, c := range h.Conditions {
			level, fix := Warn, ""
			switch {
			case c.Status:
			case c.Type == status.ModelAnswering:
				level, fix = Fail, logs+", and check the agent's login or key."
			case c.Reason == status.ReasonRestartToApply:
				fix = "Run `harness restart " + h.Name + "` when its conversation may end."
			case c.Reason == status.ReasonWaitingForUp:
				fix = "Read `harness diff`, then run `harness up` in the project."
			case h.Job && cannotStart(c):
				level, fix = Fail, "Mend the cause. Its events stay queued, and `harness resume "+h.Name+"` tries again at once."
			case c.Reason == status.ReasonCostUnknown:
				level, fix = Fail, "Do that, or take the cap off."
			case c.Reason == status.ReasonBudget:
				fix = "It goes on after midnight. To go on now, raise the cap and save."
			}
			if fix != "" {
				e.add(level, h.Name, h.Name+": "+cmp.Or(c.Message, string(c.Reason)), fix)
			}
		}
	}
	if failing > 0 {
		return ""
	}
	return some(len(e.harnesses), "harness", ", none failing")
}

func cannotStart(c status.Condition) bool {
	return c.Reason == status.ReasonSpawnFailed || c.Reason == status.ReasonWorktree
}

func (e *exam) checkFence() string {
	for _, h := range e.declared() {
		if h.UntrustedInline {
			e.add(Warn, h.Name, h.Name+" has untrusted_inline = true, so a stranger's text can reach its prompt; the fence marks that text but cannot stop an agent obeying it",
				"Prefer the typed event fields and {{event.file}}, or give it no credential that you would mind losing.")
		}
	}
	return "no harness puts untrusted text in its prompt"
}

func (e *exam) checkListeners() string {
	if e.daemon == nil {
		return ""
	}
	var urls []string
	for _, l := range e.daemon.Listeners {
		if l.Error != "" {
			e.add(Fail, "", "the "+l.Name+" listener: "+l.Error, "Free that address, or change "+l.Name+"_listen under [server].")
		}
		urls = append(urls, l.Name+" on "+l.URL)
		if l.Name == "webhook" && exposed(l.URL) {
			e.checkCleartext(l.URL)
		}
	}
	return cmp.Or(strings.Join(urls, ", "), "no port is open")
}

// exposed reports whether a listener takes plain HTTP from other machines.
func exposed(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "http" && !schema.IsLoopback(u.Hostname())
}

func (e *exam) checkCleartext(address string) {
	for _, w := range byName(e.config.Webhooks) {
		if w.Enabled && (w.Verify == event.Bearer || w.Verify == event.GitLab && !w.Verify.IsStandard(w.Key)) {
			e.add(Warn, "", fmt.Sprintf("webhook.%s is sent its secret itself, and %s has no TLS", w.Name, address),
				"Set webhook_tls_cert_file and webhook_tls_key_file, or listen on loopback behind a proxy.")
		}
	}
}

func (e *exam) checkSources() string {
	up := 0
	for _, s := range e.sources {
		fix := "Check its url and headers, and that the server is up; the daemon keeps trying."
		if strings.HasPrefix(s.Name, "webhook.") {
			fix = "Check webhook_listen under [server], and the source's env_file."
		}
		switch {
		case s.State.Up():
			up++
		case s.State == status.SourceUnbound:
			e.add(Warn, "", s.Name+" fires no harness", fmt.Sprintf("Add %q to a harness's triggers, or remove the source.", s.Name))
		case s.State == status.SourceDown && strings.HasPrefix(s.Name, "channel.") && strings.Contains(s.LastError, "; "):
			problem, advice := splitAdvice(errors.New(s.LastError))
			e.add(Fail, "", s.Name+" is down: "+problem, advice+" The daemon keeps trying.")
		case s.State == status.SourceDown || s.LastError != "" && s.State != status.SourceDisabled:
			e.add(Fail, "", s.Name+" is down: "+s.LastError, fix)
		case s.State == status.SourceConnecting:
			e.add(Warn, "", s.Name+" has not connected yet", fix)
		}
	}
	return some(up, "source", " up")
}

func (e *exam) checkAlerts() string {
	if e.daemon == nil {
		return ""
	}
	for _, n := range e.daemon.Notifiers {
		if n.LastError != "" {
			e.add(Fail, "", fmt.Sprintf("notify.%s cannot deliver, with %s waiting: %s", n.Name, text.Count(n.Pending, "alert"), n.LastError),
				"Check its url or argv; the daemon keeps trying.")
		}
	}
	return some(len(e.daemon.Notifiers), "notifier", ", none failing")
}
