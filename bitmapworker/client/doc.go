// Package client is the caller's side of the engine, used by the CLI, the HTTP API, the change feed and tests.
//
// One half submits processes and waits for them: [Run], [Submit], [Wait] and [Cancel] in process.go, and [Count],
// [ReadMembers] and [ReadSuppressed] on top of those. A task handler must not call any of them, because it would occupy
// a slot that the awaited process may need.
//
// The other half reads stored results and never waits for a process: [Reader] loads the [Delta] of a published
// [Version], [GetPage] paginates a set of client numbers, and [ForEachID] converts the numbers to ids.
package client
