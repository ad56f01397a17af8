package clickhouse

import "strconv"

// spillDivisor leaves memory for a hash table to double, and for a query to have several.
const spillDivisor = 6

// selectSpillSettings makes grouping, sorting and joining spill to disk well within the user's
// max_memory_usage. By default ClickHouse considers only the limits of the whole server.
func selectSpillSettings(effective map[string]serverSetting) []pinnedSetting {
	limit, err := strconv.ParseUint(effective["max_memory_usage"].value, 10, 64)
	if err != nil || limit == 0 {
		return nil
	}
	var settings []pinnedSetting
	for _, name := range []string{"max_bytes_before_external_group_by", "max_bytes_before_external_sort", "max_bytes_before_external_join"} {
		if effective[name].value == "0" {
			settings = append(settings, pinnedSetting{name, strconv.FormatUint(limit/spillDivisor, 10), optional})
		}
	}
	return settings
}
