package spec

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"harness/schema"
	"harness/schema/envfile"
	"harness/schema/event"
)

// resolver turns one excerpt into tables, with the values of the env files that they name.
type resolver struct {
	decoder
	excerpt excerpt

	tables   tables
	last     key
	unparsed bool
	named    map[string]*content
	envFiles []string
	pins     map[string]*schema.Package
	problems []schema.Problem
	warnings []schema.Problem
}

func (r *resolver) context() schema.Context {
	return schema.Context{
		Origin: r.origin, Dir: r.dir, Project: r.project, Home: r.options.Home, WorkRoot: r.options.Work,
		Package: r.pinned,
		ReadFile: func(path string) ([]byte, error) {
			file := r.readNamed(path)
			return file.data, file.err
		},
	}
}

// readNamed notes that the excerpt depends on a file.
func (r *resolver) readNamed(path string) *content {
	if r.named == nil {
		r.named = map[string]*content{}
	}
	r.named[path] = r.read(path)
	return r.named[path]
}

func (r *resolver) pinned(source string) (*schema.Package, error) {
	pin, err := schema.ParsePin(source)
	if err != nil {
		return nil, err
	}
	// The manifest is a named file, so a pin applies when its package is installed later.
	pkg, err := decodePackage(r.options.Packages, pin, r.readNamed(manifestPath(r.options.Packages, pin)))
	if err != nil {
		return nil, err
	}
	if r.pins == nil {
		r.pins = map[string]*schema.Package{}
	}
	r.pins[source] = pkg
	return pkg, nil
}

// resolve gives the tables their values. With allValid false, doc lacks the named tables that are invalid.
func (r *resolver) resolve(root schema.Table, doc *schema.Document, allValid bool) {
	set := func(section schema.Section, name string, value any) {
		if t := r.tables[key{Section: section, Name: name}]; t != nil {
			t.value = value
			t.invalid = false
		}
	}
	for name, h := range doc.Harnesses {
		set(schema.SectionHarness, name, r.harness(h))
	}
	for name, w := range doc.Webhooks {
		set(schema.SectionWebhook, name, r.webhook(w))
	}
	for name, ch := range doc.Channels {
		set(schema.SectionChannel, name, r.channel(ch))
	}
	for name, n := range doc.Notifiers {
		set(schema.SectionNotify, name, r.notify(n))
	}
	for name, p := range doc.Profiles {
		set(schema.SectionProfile, name, p)
	}
	for name, p := range doc.Prices {
		set(schema.SectionPrice, name, p)
	}
	doc.Warnings = append(doc.Warnings, r.warnings...)
	if allValid {
		set(schema.SectionDaemon, "", doc.Daemon)
		set(schema.SectionServer, "", doc.Server)
	}
	for k, t := range r.tables {
		if h, ok := t.value.(*Harness); ok {
			h.Line = t.at.line
			h.named = r.named // only now have they all been read
		} else if k.Section == schema.SectionHarness {
			t.value = r.standIn(root, k.Name)
		}
	}
	header, _ := root[string(schema.SectionProject)].(schema.Table)
	if r.project != "" && header["name"] != nil && doc.Project != r.project {
		r.problems = append(r.problems, schema.Problem{Key: []string{"project", "name"}, Message: fmt.Sprintf(
			"project: it is up as %q; to rename it, run `harness down %[1]s` and then `harness up`", r.project)})
	}
}

// standIn keeps of an invalid harness what the rules between tables need.
func (r *resolver) standIn(root schema.Table, name string) *Harness {
	section, _ := root[string(schema.SectionHarness)].(schema.Table)
	def, _ := section[strings.TrimPrefix(name, r.project+"/")].(schema.Table)
	draft := schema.Draft(def, schema.Context{Origin: r.origin, Project: r.project})
	return &Harness{Harness: &schema.Harness{Name: name, After: draft.After, Triggers: draft.Triggers}}
}

func (r *resolver) harness(def *schema.Harness) *Harness {
	h := &Harness{Harness: def, Project: r.project, source: r.excerpt, pkg: r.pins[def.Source]}
	if r.origin == schema.Scratchpad {
		h.Scratchpad = true
		def.Enabled = !def.IsOneShot()
	} else {
		h.File = r.path
	}
	if h.pkg != nil {
		h.PackageDir = h.pkg.Dir
	}
	env := map[string]string{}
	vars, _ := r.vars(def.EnvFile) // the validator reports a broken file
	r.warnUnexpanded(schema.SectionHarness, strings.TrimPrefix(def.Name, r.project+"/"), def.EnvFile, func(name string) bool {
		_, overridden := def.Env[name]
		return !overridden
	})
	maps.Copy(env, vars)
	maps.Copy(env, def.Env)
	// These fields are spelt out so that a release which adds a key restarts nothing.
	executed := []any{def.Kind, def.Argv, append([]string{}, def.Args...), def.Model, def.Workdir, h.PackageDir, env}
	if def.MaxMemory > 0 || def.MaxProcesses > 0 {
		executed = append(executed, def.MaxMemory, def.MaxProcesses)
	}
	if def.HasSteps() {
		executed = append(executed, def.PreRun, def.SuccessCheck)
	}
	h.setDigests(digest(executed...))
	return h
}

func (h *Harness) setDigests(exec string) {
	h.ExecDigest = exec
	h.Digest = digest(h.Values(), exec)
}

func digest(values ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(values) // valid definitions hold nothing that JSON lacks
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

func (r *resolver) vars(envFile string) (map[string]string, error) {
	if envFile == "" {
		return nil, nil
	}
	r.envFiles = append(r.envFiles, envFile)
	vars, err := r.readNamed(envFile).vars()
	if fault, ok := errors.AsType[*envfile.Error](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", envFile, fault.Line, fault.Cause)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %q: %s; check the file and its path", envFile, cause(err))
	}
	return vars, nil
}

// warnUnexpanded says so if a variable that the table uses refers to another. It quotes nothing of the value.
func (r *resolver) warnUnexpanded(section schema.Section, name, envFile string, used func(variable string) bool) {
	if envFile == "" {
		return
	}
	var places []string
	for _, a := range r.readNamed(envFile).unexpanded() {
		if used(a.Name) {
			places = append(places, fmt.Sprintf("%s (line %d)", a.Name, a.Line))
		}
	}
	if len(places) == 0 {
		return
	}
	const maxPlaces = 5
	if len(places) > maxPlaces {
		places = append(places[:maxPlaces], fmt.Sprintf("and %d more", len(places)-maxPlaces))
	}
	r.warnings = append(r.warnings, schema.Problem{
		Key: []string{string(section), name, "env_file"},
		Message: fmt.Sprintf("%s: env_file: %s is not expanded, so the $ stays as it is in %s; "+
			"write the value out, or put it in single quotes if that is meant",
			subject(key{Section: section, Name: name}), envFile, strings.Join(places, ", ")),
	})
}

// expansion fills in one table's ${VAR} references and keeps its first failure.
type expansion struct {
	r       *resolver
	table   key
	envFile string
	vars    map[string]string
	// needed is false for a disabled source, which may lack its secret.
	needed  bool
	unread  bool
	secrets []string
	err     error
}

func (r *resolver) expansion(section schema.Section, name, envFile string, needed bool) *expansion {
	x := &expansion{r: r, table: key{Section: section, Name: name}, envFile: envFile, needed: needed}
	var err error
	if x.vars, err = r.vars(envFile); err != nil {
		x.unread = true
		x.fail("env_file", err)
	}
	return x
}

func (x *expansion) fail(name string, err error) {
	err = fmt.Errorf("%s: %w", name, err)
	if x.err == nil {
		x.err = err
	}
	if x.needed {
		x.r.problems = append(x.r.problems, schema.Problem{
			Message: subject(x.table) + ": " + err.Error(), Key: []string{string(x.table.Section), x.table.Name, name},
		})
	}
}

func (x *expansion) expand(name, text string) string {
	if x.unread {
		return ""
	}
	references, _ := envfile.References(text) // the validator has checked the form
	for _, ref := range references {
		if x.vars[ref] == "" {
			x.fail(name, fmt.Errorf("%s has no value for %s; add the line %[2]s=... there", x.envFile, ref))
			return ""
		}
		x.secrets = append(x.secrets, x.vars[ref])
	}
	x.r.warnUnexpanded(x.table.Section, x.table.Name, x.envFile, func(variable string) bool { return slices.Contains(references, variable) })
	value, err := envfile.Expand(text, x.vars)
	if err != nil {
		x.fail(name, err)
	}
	return value
}

func (r *resolver) webhook(def *schema.Webhook) *Webhook {
	x := r.expansion(schema.SectionWebhook, def.Name, def.EnvFile, def.Enabled)
	secret := x.expand("secret", def.Secret)
	key := []byte(secret)
	if secret != "" && def.Verify.IsStandard(secret) {
		var err error
		if key, err = event.SigningKey(secret); err != nil || len(key) == 0 {
			x.fail("secret", fmt.Errorf("its value in %s is not a signing secret, which is whsec_ and then base64; "+
				"copy it again from the sender", def.EnvFile))
		}
	}
	if err := schema.CheckSecretLength(key); err != nil && x.err == nil {
		x.fail("secret", fmt.Errorf("its value in %s %w", def.EnvFile, err))
	}
	return &Webhook{Webhook: def, Key: secret, Err: x.err}
}

func (r *resolver) channel(def *schema.Channel) *Channel {
	x := r.expansion(schema.SectionChannel, def.Name, def.EnvFile, def.Enabled)
	header := make(map[string]string, len(def.Headers))
	for _, name := range slices.Sorted(maps.Keys(def.Headers)) {
		header[name] = x.expand("headers", def.Headers[name])
	}
	return &Channel{Channel: def, Header: header, Err: x.err, secrets: x.secrets}
}

func (r *resolver) notify(def *schema.Notify) *Notify {
	x := r.expansion(schema.SectionNotify, def.Name, def.EnvFile, true)
	target := x.expand("url", def.URL)
	if len(def.Argv) > 0 {
		r.warnUnexpanded(schema.SectionNotify, def.Name, def.EnvFile, func(string) bool { return true })
	}
	if target != "" {
		// An incoming webhook's URL is its credential.
		x.secrets = append(x.secrets, target)
		if u, err := url.Parse(target); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
			x.fail("url", fmt.Errorf("with the values from %s it is not an http or https URL; correct it there", def.EnvFile))
		}
	}
	return &Notify{Notify: def, Target: target, Env: x.vars, Dir: r.dir, Err: x.err, secrets: x.secrets}
}
