package exec

import (
	"math"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// earthRadiusKm is the Earth's mean radius.
const earthRadiusKm = 6371.0088

// Circle selects the rows within a distance of a point. Both columns have the encoding [segment.Float].
type Circle struct {
	Latitude, Longitude segment.ColumnSpec
	// CenterLatitude and CenterLongitude are in degrees.
	CenterLatitude, CenterLongitude float64
	RadiusKm                        float64
}

// NewLatitudePredicate returns a predicate that every row in the circle satisfies. It spares most rows the trigonometry.
func (c Circle) NewLatitudePredicate() Predicate {
	margin := c.RadiusKm/earthRadiusKm*180/math.Pi + 1e-6
	between := func(low, high float64) Range { return Range{segment.EncodeFloat(low), segment.EncodeFloat(high)} }
	// A latitude beyond a pole wraps around, so it may be anywhere.
	return Predicate{Column: c.Latitude, Ranges: []Range{
		between(math.Inf(-1), -90), between(max(c.CenterLatitude-margin, -90), min(c.CenterLatitude+margin, 90)), between(90, math.Inf(1)),
	}}
}

type circleFilter struct {
	Circle
	latitudes, longitudes *segment.Column
}

// contains uses the haversine formula, as the scan does.
func (f *circleFilter) contains(row int) bool {
	latitude, longitude := f.latitudes.GetValueAt(row), f.longitudes.GetValueAt(row)
	if latitude == segment.Null || longitude == segment.Null {
		return false
	}
	const radians = math.Pi / 180
	rowLatitude, centerLatitude := segment.DecodeFloat(latitude)*radians, f.CenterLatitude*radians
	latitudeSine := math.Sin((rowLatitude - centerLatitude) / 2)
	longitudeSine := math.Sin((segment.DecodeFloat(longitude)*radians - f.CenterLongitude*radians) / 2)
	haversine := latitudeSine*latitudeSine + math.Cos(rowLatitude)*math.Cos(centerLatitude)*(longitudeSine*longitudeSine)
	return 2*earthRadiusKm*math.Asin(math.Sqrt(haversine)) <= f.RadiusKm
}
