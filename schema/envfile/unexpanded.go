package envfile

import (
	"bytes"
	"regexp"
	"slices"
	"sync"
)

// reference matches ${NAME}, ${NAME:-default} and their kin, or $NAME, whose name it captures.
var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{[A-Za-z_]\w*(?:[:?+-][^}]*)?\}|\$([A-Za-z_]\w*)`)
})

// usualNames are the variables that a file refers to without setting them.
var usualNames = []string{"HOME", "PATH", "PWD", "USER"}

// Unexpanded returns, in order, the assignments whose value a shell, Compose or dotenv would
// expand and Parse does not. A bare $NAME counts only if the name is known, since passwords
// have dollar signs too. Between single quotes nothing counts: all of them take that literally.
func Unexpanded(data []byte) (found []Assignment) {
	if !bytes.Contains(data, []byte("$")) {
		return nil
	}
	all, _ := assignments(data)
	refers := func(match []string) bool {
		bare := match[1]
		_, set := all[bare]
		return bare == "" || set || slices.Contains(usualNames, bare)
	}
	for _, a := range all {
		if !a.singleQuoted && slices.ContainsFunc(reference().FindAllStringSubmatch(a.value, -1), refers) {
			found = append(found, a)
		}
	}
	slices.SortFunc(found, func(a, b Assignment) int { return a.Line - b.Line })
	return found
}
