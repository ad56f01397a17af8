package main

import (
	"fmt"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Run prints shell code that calls muster for completions.
func (c *completionCmd) Run() error {
	const hook = "complete -o filenames -C muster muster"
	_, err := fmt.Println(map[string]string{
		"bash": hook,
		"zsh":  "autoload -U +X bashcompinit && bashcompinit\n" + hook,
		"fish": "complete -c muster -f -a '(env COMP_LINE=(commandline -cp) muster)'",
	}[c.Shell])
	return err
}

// printCompletions prints completions if a shell ran muster to get them, and reports whether it did.
func printCompletions(parser *kong.Kong) (bool, error) {
	root, err := kongplete.Command(parser)
	if err != nil {
		return false, err
	}
	return complete.New(parser.Model.Name, withFileArguments(root)).Complete(), nil
}

// withFileArguments offers file names as the arguments of every command that has no subcommands.
func withFileArguments(command complete.Command) complete.Command {
	if len(command.Sub) == 0 {
		command.Args = complete.PredictFiles("*")
	}
	for name, sub := range command.Sub {
		command.Sub[name] = withFileArguments(sub)
	}
	return command
}
