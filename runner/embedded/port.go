package embedded

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
)

// A PortReservation keeps other calls of [ReservePort], in any process, from choosing a TCP port while its
// server is not listening. It binds the UDP port of the same number until it is closed or garbage collected.
type PortReservation struct{ *net.UDPConn }

// ReservePort chooses a loopback TCP port from first to last-1 that is neither in use nor reserved.
func ReservePort(first, last int) (port int, reservation PortReservation, err error) {
	for range 100 {
		port = first + rand.IntN(last-first)
		if reservation, err = bindReservation(port); err != nil {
			continue
		}
		if err = checkPortFree(port); err == nil {
			return port, reservation, nil
		}
		_ = reservation.Close() // Nothing was written to it.
	}
	return 0, PortReservation{}, fmt.Errorf("find a free port from %d to %d: %w", first, last-1, err)
}

func bindReservation(port int) (PortReservation, error) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(host), Port: port})
	return PortReservation{socket}, err
}

// choosePort returns preferred if it is free and not in excluded, else another port. That is below the range that
// the kernel gives to outgoing connections, one of which could otherwise take the port while its server is down.
func choosePort(preferred int, excluded []int) (int, PortReservation, error) {
	if preferred == 0 || slices.Contains(excluded, preferred) || checkPortFree(preferred) != nil {
		return ReservePort(15_000, 32_000)
	}
	reservation, _ := bindReservation(preferred) // An earlier server of the same directory may still hold it.
	return preferred, reservation, nil
}

func checkPortFree(port int) error {
	listener, err := net.Listen("tcp", formatAddress(port))
	if err != nil {
		return err
	}
	return listener.Close()
}
