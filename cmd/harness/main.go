// Command harness keeps coding agents and scripts running as its config says.
package main

import (
	"os"

	"harness/cmd/harness/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
