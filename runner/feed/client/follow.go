package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

func (c *Cache) newRequest(ctx context.Context) (*http.Request, error) {
	query := url.Values{"audience": c.config.Audiences}
	if !c.needsSnapshot {
		query.Set("after", strconv.FormatInt(c.status.Position, 10))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(c.config.URL, "/")+"/v1/feed?"+query.Encode(), nil)
	if err == nil {
		request.Header.Set("Authorization", "Bearer "+c.config.Token)
	}
	return request, err
}

// readStream reads one connection, and returns why it ended.
func (c *Cache) readStream(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(c.config.Silence, func() { cancel(fmt.Errorf("the feed sent no data for %s", c.config.Silence)) })
	reloadRequested := make(chan bool)
	go func() {
		select {
		case <-c.reloads:
			cancel(errReload)
			reloadRequested <- true
		case <-ctx.Done():
			reloadRequested <- false
		}
	}()
	defer func() {
		watchdog.Stop()
		cancel(err)
		err, c.needsSnapshot = context.Cause(ctx), <-reloadRequested || c.needsSnapshot
	}()

	request, err := c.newRequest(ctx)
	if err != nil {
		return err
	}
	response, err := c.config.Client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if status := response.StatusCode; status/100 == 4 && status != http.StatusTooManyRequests {
		refusal := &RefusalError{Status: status, Detail: http.StatusText(status)}
		_ = json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(refusal) // a proxy's response has no detail
		return refusal
	} else if status != http.StatusOK {
		return fmt.Errorf("the feed answered %s", response.Status)
	}

	s := session{Cache: c}
	if c.needsSnapshot {
		s.snapshot = map[string]*idSet{}
	}
	lines, event := bufio.NewReader(response.Body), ""
	for {
		watchdog.Reset(c.config.Silence)
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return fmt.Errorf("read the feed: %w", err)
		}
		if name, ok := bytes.CutPrefix(line, []byte("event: ")); ok {
			event = string(bytes.TrimSpace(name))
		} else if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
			if err := s.handleEvent(event, data); err != nil {
				c.needsSnapshot = true
				return err
			}
		}
	}
}

// session buffers the incomplete snapshot or change of one connection.
type session struct {
	*Cache

	snapshot    map[string]*idSet
	changePages []*Page
}

// handleEvent applies or buffers one event. After an error the cache must take a new snapshot.
func (s *session) handleEvent(event string, data []byte) error {
	switch event {
	case EventReset:
		return errors.New("the feed asked for a new snapshot")
	case EventPosition:
		var mark Mark
		if err := json.Unmarshal(data, &mark); err != nil {
			return err
		}
		s.confirmPosition(mark.Position)
	case EventSnapshot, EventChange, EventDrop:
		page := new(Page)
		if err := json.Unmarshal(data, page); err != nil {
			return err
		}
		if (event == EventSnapshot) != (s.snapshot != nil) {
			return fmt.Errorf("the feed sent an unexpected %s event", event)
		} else if event == EventSnapshot {
			return s.applySnapshotPage(page)
		}
		if s.changePages = append(s.changePages, page); page.Last {
			return s.commitChange(page)
		}
	}
	return nil
}

func (s *session) applySnapshotPage(page *Page) error {
	if s.snapshot[page.Audience] == nil {
		s.snapshot[page.Audience] = newIDSet()
	}
	if s.snapshot[page.Audience].apply(page); !page.Last {
		return nil
	}
	return checkSize(s.snapshot[page.Audience], page)
}

// confirmPosition records that the cache is current up to position, which also completes a snapshot.
func (s *session) confirmPosition(position int64) {
	loaded := s.snapshot
	s.mu.Lock()
	if loaded != nil {
		s.audiences = loaded
		s.status.Snapshots++
	}
	s.status.Position, s.status.Err, s.lastCurrentTime = position, nil, time.Now()
	s.mu.Unlock()
	s.snapshot, s.needsSnapshot, s.failureCount = nil, false, 0

	for name, members := range loaded {
		s.config.OnVersion(name, members.version)
	}
	if loaded != nil && s.status.Snapshots == 1 {
		close(s.loaded)
	}
}

func (s *session) commitChange(last *Page) error {
	members := s.audiences[last.Audience]
	if members == nil || last.Version <= 1 {
		members = newIDSet()
	}
	if last.Version > 0 && last.Version != members.version+1 {
		return fmt.Errorf("version %d of %q came after version %d", last.Version, last.Audience, members.version)
	}
	s.mu.Lock()
	for _, page := range s.changePages {
		members.apply(page)
	}
	s.audiences[last.Audience], s.status.Position = members, last.Position
	s.mu.Unlock()
	s.changePages = nil

	if err := checkSize(members, last); err != nil {
		return err
	}
	s.config.OnVersion(last.Audience, last.Version)
	return nil
}

func checkSize(members *idSet, last *Page) error {
	if members.size() != last.Size {
		return fmt.Errorf("version %d of %q has %d clients, and the cache %d", last.Version, last.Audience, last.Size, members.size())
	}
	return nil
}
