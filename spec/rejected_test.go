package spec

import "testing"

func TestErrorsWithinAndBetweenTablesAreReportedAtOnce(t *testing.T) {
	const typo = "enabeld = true\n"
	s := newSite(t)
	s.write("harness.toml", resident("taken", "1"))
	s.expect(s.look(), "taken")
	s.write("harness_d/x.toml", resident("a", "1")+typo+
		resident("b", "1")+"triggers = [\"webhook.nope\"]\n"+typo+
		resident("c", "1")+"after = [\"a\", \"gone\"]\n"+
		resident("taken", "2"))
	for range 2 {
		s.expect(s.look(), "taken", `x.toml:4:1: harness "a": unknown key`, `x.toml:8:1: harness "b": triggers: there is no webhook "nope"`,
			`x.toml:9:1: harness "b": unknown key`, `x.toml:13:1: harness "c": after: there is no harness "gone"`, `x.toml:14:1: harness "taken": it is already declared`)
	}
}

func TestATableThatIsOnlyUnreadIsNotReportedMissing(t *testing.T) {
	const typo, afterDB = "enabeld = true\n", "after = [\"db\"]\n"
	invalid := resident("a", "1") + typo + resident("b", "1") + afterDB
	for name, c := range map[string]struct {
		global, dropIn string
		errs           []string
	}{
		"in a rejected file":     {invalid, resident("db", "1") + resident("c", "1") + typo, []string{"enabeld", "enabeld"}},
		"behind a syntax error":  {invalid, "[harness.db\n", []string{"enabeld", "table name"}},
		"in an unread directory": {invalid + "[server]\nharness_d = \"elsewhere\"\n", "", []string{"enabeld"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write("harness.toml", c.global)
			s.write("harness_d/x.toml", c.dropIn)
			s.write("elsewhere/db.toml", resident("db", "1"))
			s.expect(s.look(), "", c.errs...)
		})
	}
}
