package gather

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const memorySampleInterval = 20 * time.Millisecond

// startMemorySampler samples this process's anonymous memory until stop is called. Peak RSS would include the mapped index files.
func startMemorySampler() (stop func() (peakBytes int64, _ error)) {
	var peakBytes int64
	var sampler errgroup.Group
	stopped := make(chan struct{})
	sampler.Go(func() error {
		for tick := time.Tick(memorySampleInterval); ; {
			bytes, err := readAnonymousBytes()
			if err != nil {
				return err
			}
			peakBytes = max(peakBytes, bytes)
			select {
			case <-stopped:
				return nil
			case <-tick:
			}
		}
	})
	return func() (int64, error) {
		close(stopped)
		err := sampler.Wait()
		return peakBytes, err
	}
}

// readAnonymousBytes returns RssAnon. It needs Linux.
func readAnonymousBytes() (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	var kibibytes int64
	_, value, _ := strings.Cut(string(status), "RssAnon:")
	if _, err := fmt.Sscan(value, &kibibytes); err != nil {
		return 0, fmt.Errorf("parse RssAnon in /proc/self/status: %w", err)
	}
	return kibibytes << 10, nil
}
