package embedded

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/google/renameio/v2"
)

const (
	host     = "127.0.0.1"
	username = "muster"
)

// credentials are a server's password and ports. They are stored in credentials.json in the server's directory, so a saved
// address stays valid after a restart.
type credentials struct {
	Password string `json:"password"`
	Ports    []int  `json:"ports"`

	reservations []PortReservation
}

// loadCredentials reads the password and portCount ports from dir, and writes them back. It generates missing values, and
// replaces a port that is in use or in excludedPorts.
func loadCredentials(dir string, portCount int, excludedPorts []int) (credentials, error) {
	path := filepath.Join(dir, "access.json")
	a := credentials{Password: rand.Text()}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(dir, 0o700)
	} else if err == nil {
		err = json.Unmarshal(text, &a)
	}
	if err != nil {
		return credentials{}, fmt.Errorf("read %s: %w", path, err)
	}

	savedPorts := make([]int, portCount)
	copy(savedPorts, a.Ports)
	a.Ports = nil
	for _, port := range savedPorts {
		port, reservation, err := choosePort(port, slices.Concat(excludedPorts, a.Ports))
		if err != nil {
			return credentials{}, err
		}
		a.Ports, a.reservations = append(a.Ports, port), append(a.reservations, reservation)
	}
	if text, err = json.Marshal(a); err != nil {
		return credentials{}, err
	}
	return a, renameio.WriteFile(path, text, 0o600)
}

func formatAddress(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func (a credentials) formatURL(scheme string, port int, database string) string {
	u := url.URL{Scheme: scheme, User: url.UserPassword(username, a.Password), Host: formatAddress(port), Path: database}
	return u.String()
}
