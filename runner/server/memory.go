package server

import "runtime/debug"

// LimitMemory sets the garbage collector's soft limit so that the process stays within limitBytes. It returns the bytes to
// give the worker: limitBytes minus 48 MiB, or minus a quarter if that is less, for the program itself.
func LimitMemory(limitBytes int64) (workerBytes int64) {
	const overheadBytes = 48 << 20
	workerBytes = limitBytes - min(limitBytes/4, overheadBytes)
	debug.SetMemoryLimit(workerBytes * 9 / 10)
	return workerBytes
}
