package client

import "time"

// The events of the feed.
const (
	// EventSnapshot is a [Page] of an audience's members, all under Entered.
	EventSnapshot = "snapshot"
	// EventChange is a [Page] of who entered and exited in a version.
	EventChange = "change"
	// EventDrop is a [Page] that says its audience is gone.
	EventDrop = "drop"
	// EventPosition is a [Mark]. It says that the reader has everything, and is also the heartbeat.
	EventPosition = "position"
	// EventReset ends the stream, and says that the reader must take a snapshot again.
	EventReset = "reset"
)

// Page is a part of a snapshot or of a change.
type Page struct {
	Audience string `json:"audience"`
	// Version is 0 if the audience has none.
	Version int `json:"version"`
	// Position is where to resume once the last page of a change is applied. A snapshot's pages have none.
	Position  int64     `json:"position,omitempty"`
	Published time.Time `json:"date_published,omitzero"`
	// Size is that of the audience once the last page is applied.
	Size    int      `json:"size"`
	Last    bool     `json:"last"`
	Entered []string `json:"entered"`
	Exited  []string `json:"exited"`
}

// Mark is a position in the feed.
type Mark struct {
	Position int64 `json:"position"`
}
