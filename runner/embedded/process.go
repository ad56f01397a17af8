package embedded

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

// A process is a child that does not outlive this program.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // the result of cmd.Wait; set before exited is closed
	// killCause is the error of the check that made killOnFailure kill the process, or nil.
	killCause atomic.Pointer[error]
}

// startProcess starts cmd and a guard that sends it orphanSignal if this program dies. The child has its own session, so
// that Ctrl-C reaches only this program, which drains before it stops the servers.
func startProcess(cmd *exec.Cmd, orphanSignal string) (*process, error) {
	g, err := startGuard(`read pid || exit; read _; kill -s "$0" "$pid"`, orphanSignal)
	if err != nil {
		return nil, err
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	if err := cmd.Start(); err != nil {
		g.cancel()
		return nil, err
	}
	if _, err := fmt.Fprintln(g.input, cmd.Process.Pid); err != nil {
		g.cancel()
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}

	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		g.cancel()
		close(p.exited)
	}()
	return p, nil
}

// killOnFailure calls check every interval while the process runs, and kills the process if check fails.
func (p *process) killOnFailure(check func() error, interval time.Duration) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-p.exited:
			return
		case <-ticks:
		}
		if err := check(); err != nil {
			p.killCause.CompareAndSwap(nil, &err)
			p.terminate(syscall.SIGKILL)
		}
	}
}

// terminate sends sig and waits for the process to exit. It sends SIGKILL after stopTimeout.
func (p *process) terminate(sig os.Signal) {
	_ = p.cmd.Process.Signal(sig) // fails only if it has exited
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}
