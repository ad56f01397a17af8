package plan

import (
	"sort"
	"sync"
	"time"
	_ "time/tzdata" // a runner's days must not depend on its host's zone files
)

// Day is a calendar day, counted from 1970-01-01.
type Day int32

const secondsPerDay = 24 * 60 * 60

// The bounds of an unbounded window. audience.compile_window writes the same.
const (
	Earliest Day = -1_000_000
	Latest   Day = 1_000_000
)

// Date returns the day's midnight in UTC.
func (d Day) Date() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

// Month returns the days of the month that the day is in.
func (d Day) Month() Window {
	first := d - Day(d.Date().Day()-1)
	return Window{From: first, To: toDay(first.Date().AddDate(0, 1, -1))}
}

func toDay(t time.Time) Day {
	year, month, day := t.Date()
	return Day(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay)
}

// Window is a range of days, both ends included.
type Window struct {
	From Day `json:"from"`
	To   Day `json:"to"`
	// Undated includes the rows that have no time.
	Undated bool `json:"undated,omitempty"`
}

// Always is the window that holds every row.
var Always = Window{From: Earliest, To: Latest, Undated: true}

// HasDays reports whether the window holds any day.
func (w Window) HasDays() bool { return w.From <= w.To }

// IsEmpty reports whether no row can lie in the window.
func (w Window) IsEmpty() bool { return !w.HasDays() && !w.Undated }

// Intersect returns what lies in both windows.
func (w Window) Intersect(other Window) Window {
	return Window{From: max(w.From, other.From), To: min(w.To, other.To), Undated: w.Undated && other.Undated}
}

// Span returns the smallest window that holds both.
func (w Window) Span(other Window) Window {
	return Window{From: min(w.From, other.From), To: max(w.To, other.To), Undated: w.Undated || other.Undated}
}

// Covers reports whether all of other lies in the window.
func (w Window) Covers(other Window) bool { return w.Intersect(other) == other }

// Zone is the installation's time zone. In JSON it is an IANA name.
type Zone struct{ *time.Location }

// locationCache maps a zone's name to its parsed *time.Location.
var locationCache sync.Map

// MarshalText implements [encoding.TextMarshaler].
func (z Zone) MarshalText() ([]byte, error) { return []byte(z.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (z *Zone) UnmarshalText(name []byte) (err error) {
	known, _ := locationCache.Load(string(name))
	if z.Location, _ = known.(*time.Location); z.Location != nil {
		return nil
	}
	if z.Location, err = time.LoadLocation(string(name)); err == nil {
		locationCache.Store(string(name), z.Location)
	}
	return err
}

// DayAt returns the day on which a Unix time falls.
func (z Zone) DayAt(seconds int64) Day { return toDay(time.Unix(seconds, 0).In(z.Location)) }

// StartOfDay returns the Unix time at which a day begins. That is not always
// midnight, which a daylight saving transition may skip or repeat.
func (z Zone) StartOfDay(day Day) int64 {
	before := int64(day-1) * secondsPerDay
	return before + int64(sort.Search(2*secondsPerDay, func(i int) bool { return z.DayAt(before+int64(i)) >= day }))
}
