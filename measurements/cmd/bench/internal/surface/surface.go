// Package surface times the commands, SQL routines, views and HTTP routes on a small
// installation and on a large one, to show what is slow and what grows faster than its input.
//
// The scenarios are in the directory scripts. The output ends with the routines and routes that no script calls.
package surface

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
)

// The values of the flags.
var (
	smallClientCount int
	largeClientCount int
	roundCount       int
	linePattern      string
)

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	options := environment.DefineFlags(flags)
	options.DefineBinaryFlag(flags)
	flags.IntVar(&smallClientCount, "small", 10_000, "number of clients in the small installation, which scales everything else; 0 skips it")
	flags.IntVar(&largeClientCount, "large", 1_000_000, "the same for the large installation")
	flags.IntVar(&roundCount, "rounds", 3, "runs of each scenario; the median is reported")
	flags.StringVar(&linePattern, "only", "", "run only the scenarios with a line that matches this regular expression")
	return func(ctx context.Context) error { return run(ctx, options) }
}

// results holds the scenarios, with their times at each of sizes.
type results struct {
	scenarios []scenario
	sizes     []size
	untimed   []string
}

func run(ctx context.Context, options *environment.Options) error {
	var s results
	for _, clientCount := range []int{smallClientCount, largeClientCount} {
		if clientCount == 0 {
			continue
		}
		if err := options.Run(ctx, s.newRun(clientCount)); err != nil {
			return err
		}
	}
	s.print()
	return nil
}

// newRun returns a benchmark that runs the scenarios on an installation of clientCount clients.
func (s *results) newRun(clientCount int) func(context.Context, *environment.Environment) error {
	return func(ctx context.Context, e *environment.Environment) error {
		pattern, err := regexp.Compile(linePattern)
		if err != nil {
			return err
		}
		all, err := readScenarios()
		if err != nil {
			return err
		}
		if s.scenarios == nil {
			s.scenarios = all.filter(pattern)
		}
		installation, err := newFixture(ctx, e, scaleSize(clientCount))
		if err != nil {
			return err
		}
		defer installation.close()
		if s.untimed, err = installation.listUntimed(ctx, all); err != nil {
			return err
		}
		s.sizes = append(s.sizes, installation.size)
		for _, steps := range s.scenarios {
			if err := installation.runScenario(ctx, steps); err != nil {
				return err
			}
			fmt.Fprint(os.Stderr, ".")
		}
		fmt.Fprintln(os.Stderr)
		return nil
	}
}

func (s *results) print() {
	fmt.Print("| Step |")
	for _, size := range s.sizes {
		fmt.Printf(" %d clients, ms |", size.clients)
	}
	fmt.Printf("\n|---|%s\n", strings.Repeat("--:|", len(s.sizes)))
	for _, steps := range s.scenarios {
		for _, step := range steps {
			if step.isTimed {
				fmt.Printf("| `%s` |", strings.ReplaceAll(step.line, "|", `\|`))
				for _, median := range step.medians {
					fmt.Printf(" %.1f |", float64(median)/float64(time.Millisecond))
				}
				fmt.Println()
			}
		}
	}
	fmt.Println()
	for _, size := range s.sizes {
		fmt.Println(size)
	}
	fmt.Printf("\nNot timed on their own: %s.\n", strings.Join(s.untimed, ", "))
}
