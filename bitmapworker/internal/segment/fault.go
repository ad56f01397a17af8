package segment

import (
	"fmt"
	"runtime/debug"
)

// CatchFault calls read, and returns a panic of it as an error. That includes the fault of reading a mapped file that
// was truncated or whose disk has failed, which would otherwise end the process.
func CatchFault(read func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if fault, ok := cause.(interface{ Addr() uintptr }); ok {
			err = &FaultError{fault.Addr()}
		} else if cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	read()
	return nil
}

// FaultError reports that a page of a mapped file could not be read. Pass it to [Store.RemoveFaulted].
type FaultError struct{ address uintptr }

func (e *FaultError) Error() string {
	return fmt.Sprintf("%v: the page at %#x cannot be read", ErrDamaged, e.address)
}

func (e *FaultError) Unwrap() error { return ErrDamaged }
