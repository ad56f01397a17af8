package testenv

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// GetBinary returns the path of muster, built from this checkout.
func GetBinary(t testing.TB) string {
	t.Helper()
	return buildBinaryOnce(t)
}

var buildBinaryOnce = startOnce(func() (string, error) { return BuildBinary(tempDirectory) })

// NewCommand returns a muster command that has env added to its environment. Its process is killed when the test ends.
func NewCommand(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.CommandContext(t.Context(), GetBinary(t), args...)
	command.Env = append(os.Environ(), env...)
	return command
}

// Command is [NewCommand] with the installation's servers.
func (env *Installation) Command(args ...string) *exec.Cmd {
	env.T.Helper()
	return NewCommand(env.T, env.Env(), args...)
}

// RunMuster runs a command that must succeed, and returns its standard output and standard error.
func (env *Installation) RunMuster(args ...string) (stdout, stderr string) {
	env.T.Helper()
	command, errorOutput := env.Command(args...), new(strings.Builder)
	command.Stderr = errorOutput
	output, err := command.Output()
	require.NoError(env.T, err, "muster %v: %s", args, errorOutput)
	return string(output), errorOutput.String()
}

// RunMusterExpectingError runs a command that must fail, and returns its combined output.
func (env *Installation) RunMusterExpectingError(args ...string) string {
	env.T.Helper()
	output, err := env.Command(args...).CombinedOutput()
	require.Error(env.T, err, "muster %v: %s", args, output)
	return string(output)
}
