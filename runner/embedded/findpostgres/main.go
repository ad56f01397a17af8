// Command findpostgres prints the directory of the Postgres programs that a new
// embedded server would run, so that make installs Postgres only if it must.
package main

import (
	"fmt"
	"os"

	"github.com/muster-engine/muster/runner/embedded"
)

func main() {
	bin, err := embedded.FindPostgres(0)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(bin)
}
