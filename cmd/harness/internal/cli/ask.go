package cli

import (
	"bufio"
	"context"
	"os"
	"strings"

	"github.com/charmbracelet/x/term"
)

// canAsk reports whether there is a terminal on which a person can answer.
func canAsk() bool { return term.IsTerminal(os.Stdin.Fd()) }

// agrees asks a question, and takes anything but a yes for a no.
func (a *app) agrees(ctx context.Context, question string) bool {
	a.errs.Printf("%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // a read error counts as "no"
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
