package main

import (
	"fmt"
	"net"
)

const (
	defaultAddress = "127.0.0.1:8470"
	httpOff        = "off"
)

// httpOptions are the flags of the HTTP server, for `muster run` and `muster up`.
type httpOptions struct {
	Listen string `env:"MUSTER_LISTEN" placeholder:"HOST:PORT" help:"Where to serve the API and the console, or 'off' (default: 127.0.0.1:8470, or a free port if that is in use)."`
}

// openListener returns nil if HTTP is off.
func (o httpOptions) openListener() (net.Listener, error) {
	switch o.Listen {
	case httpOff:
		return nil, nil
	case "":
		if listener, err := net.Listen("tcp", defaultAddress); err == nil {
			return listener, nil
		}
		o.Listen = "127.0.0.1:0" // several runners may share a machine
	}
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return listener, nil
}

// getLocalURL returns the URL of listener for a client on the same machine.
func getLocalURL(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}
