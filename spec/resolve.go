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

	"harness/schema"
	"harness/schema/envfile"
	"harness/schema/event"
)

// resolver turns a valid document into tables, with the values of the env
// files that they name.
type resolver struct {
	*piece
	from     library
	packages string
	pins     map[string]*schema.Package
	problems []schema.Problem
}

func (r *resolver) resolve(root schema.Table, doc *schema.Document) {
	r.tables = tables{}
	add := func(section schema.Section, name string, t table) {
		t.piece = r.piece
		r.tables[key{Section: section, Name: name}] = &t
	}
	for name, h := range doc.Harnesses {
		add(schema.SectionHarness, name, table{harness: r.harness(h)})
	}
	for name, w := range doc.Webhooks {
		add(schema.SectionWebhook, name, table{webhook: r.webhook(w)})
	}
	for name, ch := range doc.Channels {
		add(schema.SectionChannel, name, table{channel: r.channel(ch)})
	}
	for name, n := range doc.Notifiers {
		add(schema.SectionNotify, name, table{notify: r.notify(n)})
	}
	for name, p := range doc.Profiles {
		add(schema.SectionProfile, name, table{profile: p})
	}
	for name, p := range doc.Prices {
		add(schema.SectionPrice, name, table{price: new(p)})
	}
	if root[string(schema.SectionDaemon)] != nil {
		add(schema.SectionDaemon, "", table{daemon: new(doc.Daemon)})
	}
	if root[string(schema.SectionServer)] != nil {
		add(schema.SectionServer, "", table{server: new(doc.Server)})
	}
	if header, _ := root[string(schema.SectionProject)].(schema.Table); r.file.project != nil && header["name"] != nil && doc.Project != r.file.project.Name {
		r.problems = append(r.problems, schema.Problem{Key: []string{"project", "name"}, Message: fmt.Sprintf(
			"project: it is up as %q; to rename it, run `harness down %[1]s` and then `harness up`", r.file.project.Name)})
	}
	// Only now have all the named files been read.
	for _, t := range r.tables {
		if t.harness != nil {
			t.harness.named, t.harness.accepted = r.named, r.files
		}
	}
}

func (r *resolver) harness(def *schema.Harness) *Harness {
	h := &Harness{Harness: def, Scratchpad: r.file.origin == schema.Scratchpad, source: r.excerpt}
	if h.Scratchpad {
		def.Enabled = !def.IsOneShot()
	} else {
		h.File = r.path
	}
	if r.file.project != nil {
		h.Project = r.file.project.Name
	}
	if h.pkg = r.pins[def.Source]; h.pkg != nil {
		h.PackageDir = h.pkg.Dir
	}
	env := map[string]string{}
	vars, err := r.vars(def.EnvFile)
	maps.Copy(env, vars)
	maps.Copy(env, def.Env)
	// These fields are spelt out so that a release which adds a key restarts nothing.
	h.ExecDigest = digest(def.Kind, def.Argv, append([]string{}, def.Args...), def.Model, def.Workdir, h.PackageDir, env)
	if saved := r.file.saved; err != nil && saved != nil && saved.Exec[def.Name] != "" {
		h.ExecDigest = saved.Exec[def.Name]
	}
	h.Digest = digest(def.Values(), h.ExecDigest)
	return h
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
	vars, err := r.read(envFile).vars()
	if fault, ok := errors.AsType[*envfile.Error](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", envFile, fault.Line, fault.Cause)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %q: %s; check the file and its path", envFile, cause(err))
	}
	return vars, nil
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
	if err = fmt.Errorf("%s: %w", name, err); x.err == nil {
		x.err = err
	}
	if x.needed && !x.r.unchecked {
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
	value, err := envfile.Expand(text, x.vars)
	if err != nil {
		x.fail(name, err)
	}
	return value
}

func (r *resolver) webhook(def *schema.Webhook) *Webhook {
	x := r.expansion(schema.SectionWebhook, def.Name, def.EnvFile, def.Enabled)
	secret := x.expand("secret", def.Secret)
	if secret != "" && def.Verify.IsStandard(secret) {
		if key, err := event.SigningKey(secret); err != nil || len(key) == 0 {
			x.fail("secret", fmt.Errorf("its value in %s is not a signing secret, which is whsec_ and then base64; copy it again from the sender", def.EnvFile))
		}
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
	if target != "" {
		// An incoming webhook's URL is its credential.
		x.secrets = append(x.secrets, target)
		if u, err := url.Parse(target); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
			x.fail("url", fmt.Errorf("with the values from %s it is not an http or https URL; correct it there", def.EnvFile))
		}
	}
	return &Notify{Notify: def, Target: target, Env: x.vars, Dir: r.file.dir, Err: x.err, secrets: x.secrets}
}
