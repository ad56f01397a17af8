package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/sql/connpool"
)

// A claimLoop is the state of one call of [Runner.Run]. One goroutine owns it and makes all calls to the queue. Attempts
// that finish during one call are reported by the next, so batches form under load, with no added delay when idle.
type claimLoop struct {
	*Runner
	taskTypes []string

	conn *pgx.Conn // nil after an error
	name string    // the name in tq.runner; empty until registered

	workContext      context.Context // cancelled when the drain timeout has passed
	draining         <-chan struct{} // closed when the runner must stop claiming
	leaseContext     context.Context // the parent of handlers' contexts; cancelled if the leases may have expired
	leaseExpiryTimer *time.Timer     // cancels leaseContext unless renewLeases resets it first

	leased       map[fence]*attempt // claimed, and neither reported nor lost
	runningCount int                // handlers that have not returned
	finished     []*attempt         // returned, and not yet reported

	done        chan *attempt
	claimSignal signal
	renewSignal signal
}

func newClaimLoop(r *Runner, workContext context.Context, draining <-chan struct{}) *claimLoop {
	return &claimLoop{
		Runner:      r,
		taskTypes:   r.GetTaskTypes(),
		workContext: workContext,
		draining:    draining,
		leased:      map[fence]*attempt{},
		done:        make(chan *attempt, r.config.Concurrency),
		claimSignal: newSignal(),
		renewSignal: newSignal(),
	}
}

// run returns when the runner has drained, or ctx ends.
func (l *claimLoop) run(ctx context.Context) error {
	pollTicker := time.NewTicker(l.config.PollInterval)
	defer pollTicker.Stop()
	renewalTicker := time.NewTicker(l.config.Lease / 3)
	defer renewalTicker.Stop()
	drainStarted := l.draining
	l.claimSignal.notify()

	for !l.isDraining() || l.runningCount > 0 {
		step := l.reportAndClaim
		select {
		case a := <-l.done:
			l.recordFinished(a)
		case <-l.claimSignal:
		case <-pollTicker.C:
		case <-l.renewSignal:
			step = l.renewLeases
		case <-renewalTicker.C:
			step = l.renewLeases
		case <-drainStarted:
			drainStarted = nil
		case <-ctx.Done():
			l.config.Logger.Warn("stopped with unreported tasks; the watchdog will requeue them", "tasks", len(l.leased))
			return nil
		}
		if err := l.retryStep(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// retryStep runs step, and reconnects after each error, until it succeeds, ctx ends or the runner has drained. The only
// error that it returns is a [*sql.VersionError].
func (l *claimLoop) retryStep(ctx context.Context, step func(context.Context) error) error {
	for failureCount := 0; ; failureCount++ {
		err := l.runStep(ctx, step)
		if _, isFatal := errors.AsType[*sql.VersionError](err); err == nil || isFatal {
			return err
		}
		l.disconnect(ctx)
		if connpool.IsReadOnlyError(err) {
			_ = l.checkWritable(ctx) // It discards the read-only backend that a pooler would assign again.
		}
		if hasSQLStatePrefix(err, codeUnknownRunner) {
			l.abandonLeases()
		}
		if ctx.Err() != nil || l.isDraining() && len(l.leased) == 0 {
			return nil
		}
		l.config.Logger.Warn("a call to the queue failed; reconnecting", "error", err)
		sleep(ctx, getReconnectDelay(failureCount))
	}
}

func (l *claimLoop) runStep(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.config.getQueryTimeout())
	defer cancel()
	if l.conn == nil {
		if err := l.connect(ctx); err != nil {
			return err
		}
	}
	if err := step(ctx); err != nil {
		return err
	}
	l.progress.recordStep(l.runningCount == l.config.Concurrency)
	return nil
}

// connect opens l.conn, checks the schema version, registers the runner if necessary and renews the leases.
func (l *claimLoop) connect(ctx context.Context) (err error) {
	if l.conn, err = connpool.Connect(ctx, l.pool); err != nil {
		return err
	}
	if err := l.config.CheckSchema(ctx, l.conn); err != nil {
		return err
	}
	if l.name == "" {
		name := l.config.Name + ":" + rand.Text()[:6]
		if _, err := l.conn.Exec(ctx, "select tq.register_runner($1, $2)", name, l.taskTypes); err != nil {
			return err
		}
		l.name = name
	}
	return l.renewLeases(ctx)
}

func (l *claimLoop) disconnect(ctx context.Context) {
	if l.conn != nil {
		_ = l.conn.Close(ctx) // It is being discarded.
		l.conn = nil
	}
}

func (l *claimLoop) close(ctx context.Context) {
	l.disconnect(ctx)
	if l.leaseExpiryTimer != nil {
		l.leaseExpiryTimer.Stop()
	}
}

// reportAndClaim reports the finished attempts and claims a task for each free slot.
func (l *claimLoop) reportAndClaim(ctx context.Context) error {
	for len(l.done) > 0 {
		l.recordFinished(<-l.done)
	}
	l.finished = slices.DeleteFunc(l.finished, func(a *attempt) bool { return l.leased[a.getFence()] != a })
	if err := l.reportErrors(ctx); err != nil {
		return err
	}

	freeSlots := l.config.Concurrency - l.runningCount
	if l.isDraining() {
		freeSlots = 0
	}
	if freeSlots == 0 && len(l.finished) == 0 {
		return nil
	}
	if l.leaseContext.Err() != nil {
		if err := l.renewLeases(ctx); err != nil {
			return err
		}
	}
	claimed, err := l.exchangeTasks(ctx, freeSlots)
	if isDataError(err) && l.failInvalidResults(ctx) {
		return l.reportAndClaim(ctx)
	} else if err != nil {
		return err
	}

	for _, a := range l.finished {
		delete(l.leased, a.getFence())
	}
	l.finished = nil
	l.startHandlers(claimed)
	return nil
}

func (l *claimLoop) startHandlers(claimed []*attempt) {
	if len(claimed) == 0 {
		return
	}
	contexts := make([]context.Context, len(claimed))
	for i, a := range claimed {
		contexts[i], a.cancel = context.WithCancelCause(l.leaseContext)
		l.leased[a.getFence()] = a
	}
	l.runningCount += len(claimed)
	run := func(i int) {
		claimed[i].runHandler(contexts[i], l.handlers[claimed[i].task.Type], l.config.Logger, l.done)
	}
	// Start the goroutines from another one, so that the loop can send its next query meanwhile.
	go func() {
		for i := 1; i < len(claimed); i++ {
			go run(i)
		}
		run(0)
	}()
}

func (l *claimLoop) recordFinished(a *attempt) {
	l.runningCount--
	l.progress.recordFreeSlot()
	l.finished = append(l.finished, a)
}

// renewLeases extends the leases, cancels the handlers that have lost theirs, and resets leaseExpiryTimer. If that timer has
// already fired, it creates a new leaseContext.
func (l *claimLoop) renewLeases(ctx context.Context) error {
	if err := l.config.CheckSchema(ctx, l.conn); err != nil {
		return err
	}
	expiry := time.Now().Add(l.config.Lease)
	lost, err := l.sendHeartbeat(ctx)
	if err != nil {
		return err
	}
	for _, f := range lost {
		l.abandonLease(f)
	}

	if l.leaseExpiryTimer != nil && l.leaseExpiryTimer.Stop() {
		l.leaseExpiryTimer.Reset(time.Until(expiry))
		return nil
	}
	leaseContext, cancelLeases := context.WithCancelCause(l.workContext)
	l.leaseContext, l.leaseExpiryTimer = leaseContext, time.AfterFunc(time.Until(expiry), func() { cancelLeases(ErrTaskLost) })
	return nil
}

func (l *claimLoop) abandonLease(f fence) {
	l.leased[f].cancel(ErrTaskLost)
	delete(l.leased, f)
}

// abandonLeases cancels every attempt and forces a new registration. It is called after a crash of Postgres, which may have
// lost the claims.
func (l *claimLoop) abandonLeases() {
	for f := range l.leased {
		l.abandonLease(f)
	}
	l.name = ""
}

func (l *claimLoop) isDraining() bool {
	select {
	case <-l.draining:
		return true
	default:
		return false
	}
}
