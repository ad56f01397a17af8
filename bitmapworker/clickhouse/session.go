package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
)

// session is a connection to one server, with the settings that were negotiated for it.
// A change to the user's profile applies only to later connections, so they stay valid.
type session struct {
	client *ch.Client
	// options are those that client was dialled with.
	options ch.Options
	// overrides are the DSN's settings and the pinned ones.
	overrides []ch.Setting
	// effective has every setting of the server, with overrides applied.
	effective map[string]serverSetting
	// rejected are the advisory settings that the profile's constraints did not accept.
	rejected []error
}

// serverSetting is a row of system.settings.
type serverSetting struct {
	value, aliasFor string
	isConstant      bool
}

// SettingError reports a setting that does not take the value that Muster needs.
type SettingError struct {
	Name, Expected string
	// Reason is the server's message, or the value that the setting has instead.
	Reason string
}

func (e *SettingError) Error() string {
	return fmt.Sprintf("ClickHouse setting %s must be %q for Muster's user, or be changeable: %s", e.Name, e.Expected, e.Reason)
}

// negotiateSettings reads the server's settings, selects the overrides, and verifies that they take effect.
func (s *session) negotiateSettings(ctx context.Context, dsnSettings map[string]string) error {
	probeSettings := slices.Concat(resultSettings, pinSettings(optional, "0", "max_rows_to_read", "max_bytes_to_read"))
	if err := s.applySettings(ctx, dsnSettings, probeSettings); err != nil {
		return err
	}
	isUnknown := func(name string) bool {
		_, exists := s.effective[name]
		return !exists
	}
	pinned := slices.Concat(pinnedSettings, selectOverflowSettings(s.effective), selectSpillSettings(s.effective))
	pinned = slices.DeleteFunc(pinned, func(setting pinnedSetting) bool { return isUnknown(setting.name) })
	knownSettings := map[string]string{}
	for name, value := range dsnSettings {
		if alias := s.effective[name].aliasFor; alias != "" {
			name = alias
		}
		if !isUnknown(name) {
			knownSettings[name] = value
		}
	}
	if err := s.applySettings(ctx, knownSettings, pinned); err != nil {
		return err
	}
	for _, setting := range pinned {
		if actual := s.effective[setting.name].value; setting.severity == required && actual != setting.value {
			return &SettingError{setting.name, setting.value, fmt.Sprintf("it remains %q", actual)}
		}
	}
	return s.setOverrides(ctx)
}

// setOverrides applies overrides to all later queries. Unlike a setting that is sent with a query, one that
// is SET reaches the shards even if it equals the profile's value here, and overrides their own profiles.
func (s *session) setOverrides(ctx context.Context) error {
	assignments := make([]string, len(s.overrides))
	for i, setting := range s.overrides {
		assignments[i] = setting.Key + " = '" + textEscaper.Replace(setting.Value) + "'"
	}
	return s.client.Do(ctx, ch.Query{Body: "set " + strings.Join(assignments, ", "), Settings: s.overrides})
}

// violatedSettingPattern matches the name in the server's messages about constraints and readonly.
var violatedSettingPattern = regexp.MustCompile(`(?:Setting |Cannot modify ')(\w+)`)

// applySettings sets overrides and reads effective. It omits each pinned setting
// that the server rejects, unless that is required.
func (s *session) applySettings(ctx context.Context, dsnSettings map[string]string, pinned []pinnedSetting) error {
	s.rejected, pinned = nil, slices.Clone(pinned)
	for {
		values := maps.Clone(dsnSettings)
		for _, setting := range pinned {
			values[setting.name] = setting.value
		}
		s.overrides = nil
		for _, name := range slices.Sorted(maps.Keys(values)) {
			s.overrides = append(s.overrides, ch.Setting{Key: name, Value: values[name]})
		}
		err := s.readSettings(ctx)
		exception, _ := ch.AsException(err)
		if !exception.IsCode(errSettingConstraintViolation, proto.ErrReadonly, proto.ErrQueryIsProhibited) {
			return err
		}
		match := violatedSettingPattern.FindStringSubmatch(exception.Message)
		index := slices.IndexFunc(pinned, func(setting pinnedSetting) bool { return match != nil && setting.name == match[1] })
		if index < 0 {
			return err
		}
		setting := pinned[index]
		rejection := &SettingError{setting.name, setting.value, getExceptionMessage(exception)}
		if setting.severity == required {
			return rejection
		}
		if setting.severity == advisory {
			s.rejected = append(s.rejected, rejection)
		}
		pinned = slices.Delete(pinned, index, index+1)
		// The server closes a connection whose settings it has rejected.
		client, err := ch.Dial(ctx, s.options)
		if err != nil {
			return err
		}
		_ = s.client.Close()
		s.client = client
	}
}

func (s *session) readSettings(ctx context.Context) error {
	var (
		names, values, aliases proto.ColStr
		constants              proto.ColUInt8
	)
	s.effective = map[string]serverSetting{}
	return s.client.Do(ctx, ch.Query{
		Body:     "select name, value, alias_for, readonly from system.settings",
		Settings: s.overrides,
		Result:   proto.Results{{Data: &names}, {Data: &values}, {Data: &aliases}, {Data: &constants}},
		OnResult: func(context.Context, proto.Block) error {
			for row, isConstant := range constants {
				s.effective[names.Row(row)] = serverSetting{values.Row(row), aliases.Row(row), isConstant != 0}
			}
			return nil
		},
	})
}

// selectOverflowSettings pins the modes of limitsByOverflowMode, and removes the limits that would have truncated.
func selectOverflowSettings(effective map[string]serverSetting) []pinnedSetting {
	var settings []pinnedSetting
	for mode, limits := range limitsByOverflowMode {
		settings = append(settings, pinnedSetting{mode, "throw", required})
		if effective[mode].value != "throw" {
			settings = append(settings, pinSettings(advisory, "0", limits...)...)
		}
	}
	return settings
}

// filterSettings returns querySettings without those that the server lacks, and the performanceSettings that are constant.
func (s *session) filterSettings(querySettings []ch.Setting) []ch.Setting {
	return slices.DeleteFunc(slices.Clone(querySettings), func(setting ch.Setting) bool {
		current, exists := s.effective[setting.Key]
		return !exists || current.isConstant && slices.Contains(performanceSettings, setting.Key)
	})
}
