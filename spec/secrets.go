package spec

import "harness/schema"

// Variables returns NAME=value for what its env file, as accepted, and its env set. It reads no file.
func (h *Harness) Variables() (env []string) {
	var fromFile map[string]string
	if file := h.named[h.EnvFile]; file != nil {
		fromFile, _ = file.vars() // a broken file sets nothing
	}
	for _, vars := range []map[string]string{fromFile, h.Env} {
		for name, value := range vars {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// maskedProblems hides the secrets that the messages of problems quote.
func (o Options) maskedProblems(s *Snapshot, errs, warnings []schema.Problem) (maskedErrs, maskedWarnings []schema.Problem) {
	if o.Mask == nil || len(errs)+len(warnings) == 0 {
		return errs, warnings
	}
	mask := o.Mask(s)
	masked := func(problems []schema.Problem) (out []schema.Problem) {
		for _, p := range problems {
			p.Message = mask(p.Message)
			out = append(out, p)
		}
		return out
	}
	return masked(errs), masked(warnings)
}
