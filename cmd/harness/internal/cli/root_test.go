package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/text"
	"harness/status"
)

func TestEveryCommandHasHelpWithAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, "harness") {
			t.Errorf("%s lacks a summary or an example", cmd.CommandPath())
		}
		if cmd.Parent() == cmd.Root() && (cmd.GroupID == "" || !strings.Contains(string(manual), "`"+cmd.Name())) {
			t.Errorf("%s is in no group of the help, or not in docs/commands.md", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			if !sub.Hidden {
				check(sub)
			}
		}
	}
	check(Commands())
}

func TestUsageBarsShowCostAndLeaveTheUnknownBlank(t *testing.T) {
	var out strings.Builder
	(&text.Printer{W: &out}).Table(usageTable([]status.DayUsage{
		{Day: "2027-01-01", Harness: "review", Runs: 8, Tokens: new(int64(2_000_000)), CostUSD: new(8.0)},
		{Day: "2027-01-02", Harness: "backup", Runs: 90},
		{Day: "2027-01-02", Harness: "review", Runs: 1, Tokens: new(int64(1500)), CostUSD: new(0.6)},
	}))
	const want = `
DAY         HARNESS  RUNS  TOKENS   COST  BY COST
2027-01-01  review      8      2M  $8.00  ████████████████████
2027-01-02  backup     90
2027-01-02  review      1    1.5k  $0.60  █▌
total                  99      2M  $8.60
`
	if out.String() != want[1:] {
		t.Errorf("got\n%swant%s", out.String(), want)
	}
}
