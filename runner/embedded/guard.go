package embedded

import (
	"io"
	"os/exec"
	"syscall"
)

// A guard is a shell script that cleans up after this program. It blocks
// reading its input, which the kernel closes however this program ends. Unlike
// Linux's parent-death signal, that also works on macOS.
type guard struct {
	cmd   *exec.Cmd
	input io.Writer
}

// startGuard runs script with argument as its $0, in a session of its own so
// that it survives a signal to this program's process group.
func startGuard(script, argument string) (*guard, error) {
	cmd := exec.Command("/bin/sh", "-c", script, argument)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &guard{cmd: cmd, input: input}, nil
}

// cancel kills the guard before it runs its cleanup.
func (g *guard) cancel() {
	_ = g.cmd.Process.Kill()
	_ = g.cmd.Wait()
}
