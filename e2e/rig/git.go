package rig

import "strings"

// Git runs git in dir, which must succeed, and returns its output.
func (r *Rig) Git(dir string, args ...string) string {
	r.t.Helper()
	identity := []string{"-C", r.Path(dir), "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "init.defaultBranch=main"}
	result := r.Exec(r.Program("git", append(identity, args...)...))
	if result.Code != 0 {
		r.t.Fatalf("git %q: %v", args, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// Commit writes files, given as path and content in turn, and commits all of
// dir, which becomes a repository if it is none. It returns the commit.
func (r *Rig) Commit(dir string, files ...string) string {
	r.t.Helper()
	for i := 0; i < len(files); i += 2 {
		r.Write(dir+"/"+files[i], files[i+1])
	}
	if !r.Exists(dir + "/.git") {
		r.Git(dir, "init", "--quiet")
	}
	r.Git(dir, "add", "--all")
	r.Git(dir, "commit", "--quiet", "--message=change")
	return r.Git(dir, "rev-parse", "HEAD")
}
