package schema

import "strings"

// IsHarnessName reports whether name is NAME or PROJECT/NAME, and so is safe in a path.
func IsHarnessName(name string) bool {
	project, short, inProject := strings.Cut(name, "/")
	return CheckName(project) == nil && (!inProject || CheckName(short) == nil)
}

// Suggest returns a guess at what word was meant to be, or the other advice.
func Suggest(word string, candidates []string, otherwise string) string {
	return suggest(word, candidates, otherwise)
}
