package operations_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/tests/testenv"
)

// x

// enablePostgresTLS configures the server in a data directory to use TLS from its next start.
func enablePostgresTLS(t *testing.T, certificate testenv.Certificate, data string) {
	certificatePEM, err := os.ReadFile(certificate.CertificateFile)
	require.NoError(t, err)
	keyPEM, err := os.ReadFile(certificate.KeyFile)
	require.NoError(t, err)
	var owner syscall.Stat_t
	require.NoError(t, syscall.Stat(data, &owner))
	for name, text := range map[string]string{"server.crt": string(certificatePEM), "server.key": string(keyPEM), "postgresql.auto.conf": "ssl = on\n"} {
		require.NoError(t, os.Chown(writeFile(t, filepath.Join(data, name), text), int(owner.Uid), int(owner.Gid)))
	}
}

// startTLSProxy returns dsn with the address of a proxy that terminates TLS, which the embedded ClickHouse does not support.
func startTLSProxy(t *testing.T, certificate testenv.Certificate, dsn string) string {
	address, err := url.Parse(dsn)
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate.KeyPair}})
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func(target string) {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", target); err == nil {
				go pipe(server, client)
				go pipe(client, server)
			}
		}
	}(address.Host)
	address.Host, address.RawQuery = listener.Addr().String(), "secure=true"
	return address.String()
}

func TestClickHouseTLS_VerifiesCertificate(t *testing.T) {
	t.Parallel()
	certificate, plain := testenv.NewCertificate(t), testenv.NewClickHouse(t)
	secure := startTLSProxy(t, certificate, plain)
	for dsn, expectedError := range map[string]string{
		secure + "&sslrootcert=" + certificate.CertificateFile: "",
		secure: "unknown authority",
		secure + "&sslrootcert=" + testenv.NewCertificate(t).CertificateFile:              "unknown authority",
		secure + "&sslrootcert=" + certificate.CertificateFile + "&tls_server_name=other": "wanted to match other",
		secure + "&sslrootcert=" + certificate.CertificateFile + ".gone":                  "no such file",
		secure + "&sslrootcert=" + os.DevNull:                                             "holds no PEM certificate",
		plain + "?sslrootcert=" + certificate.CertificateFile:                             "needs secure=true",
	} {
		store, err := clickhouse.Open(t.Context(), nil, dsn, clickhouse.Options{})
		errs := []error{err}
		if err == nil {
			_, err = store.SelectStrings(t.Context(), "select 'a'", nil)
			errs = []error{err, store.CH.Ping(t.Context())}
			store.Close()
		}
		for _, err := range errs {
			if expectedError == "" {
				require.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, expectedError)
			}
		}
	}
}
