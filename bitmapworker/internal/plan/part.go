package plan

import (
	"cmp"
	"strings"
)

// Part is a set of a table's rows that does not change while its ID stays the same.
type Part struct {
	// Name is ClickHouse's. It is empty where the parts cannot be read separately, as in a table that
	// needs FINAL or is sharded. The Part then stands for all the table's rows in its Days.
	Name string `json:"name,omitempty"`
	ID   string `json:"id"`
	Rows int64  `json:"rows"`
	// Days holds all of the part's rows.
	Days Window `json:"days"`
}

// CompareParts orders named parts as ClickHouse does: by partition, and then by first block number.
func CompareParts(a, b Part) int {
	// A name is partition_firstBlock_lastBlock_level, with an optional _mutation.
	fieldsA, fieldsB := strings.Split(a.Name, "_"), strings.Split(b.Name, "_")
	return cmp.Or(cmp.Compare(fieldsA[0], fieldsB[0]), cmp.Compare(len(fieldsA[1]), len(fieldsB[1])), cmp.Compare(fieldsA[1], fieldsB[1]))
}
