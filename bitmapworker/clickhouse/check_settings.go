package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// CheckSettings connects to every host of the DSN, and fails with each setting that prevents Muster
// from working there, or if no host is reachable. The notes name the hosts that are unreachable,
// and the limits in force, which fail only the queries that exceed them.
func (s *Store) CheckSettings(ctx context.Context) (notes []string, err error) {
	var problems, unreachable []error
	for _, host := range s.dialer.options.Addr {
		hostCtx, cancel := context.WithTimeout(ctx, s.dialer.getHostTimeout())
		session, err := s.dialer.openSession(hostCtx, host)
		cancel()
		if err == nil {
			_ = session.client.Close()
			notes = append(notes, session.listLimits()...)
			err = session.checkSettings(s.dialer.settings)
		} else if !IsMisconfigured(err) {
			unreachable = append(unreachable, fmt.Errorf("%s: %w", host, err))
			notes = append(notes, host+" is unreachable")
			continue
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", host, err))
		}
	}
	if len(unreachable) == len(s.dialer.options.Addr) {
		return nil, fmt.Errorf("%w: %w", ErrConnect, errors.Join(unreachable...))
	}
	slices.Sort(notes)
	return slices.Compact(notes), errors.Join(problems...)
}

// checkSettings returns the problems that do not prevent a connection.
func (s *session) checkSettings(dsnSettings map[string]string) error {
	problems := slices.Clone(s.rejected)
	for _, setting := range unpinnableSettings {
		if actual := s.effective[setting.name].value; actual != setting.value {
			problems = append(problems, fmt.Errorf("ClickHouse setting %s is %q for Muster's user, and must be %q", setting.name, actual, setting.value))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dsnSettings)) {
		if _, exists := s.effective[name]; !exists {
			problems = append(problems, fmt.Errorf("the ClickHouse address has the parameter %s, which is not a setting of this server", name))
		}
	}
	return errors.Join(problems...)
}

// listLimits returns name=value for each resource limit in force.
func (s *session) listLimits() []string {
	names := slices.Concat(slices.Collect(maps.Values(limitsByOverflowMode))...)
	names = append(names, "max_memory_usage", "max_columns_to_read", "max_partitions_to_read", "max_estimated_execution_time",
		"min_execution_speed", "max_temporary_columns", "max_concurrent_queries_for_user")
	var limits []string
	for _, name := range names {
		if value := s.effective[name].value; value != "" && value != "0" && value != "-1" {
			limits = append(limits, name+"="+value)
		}
	}
	return limits
}
