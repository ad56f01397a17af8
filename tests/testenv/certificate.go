package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Certificate is a self-signed certificate for 127.0.0.1. It serves as an authority, a server's certificate and a client's.
type Certificate struct {
	// CertificateFile and KeyFile are the paths of its PEM files.
	CertificateFile, KeyFile string
	KeyPair                  tls.Certificate
}

// NewCertificate returns a Certificate whose files are deleted when the test ends.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "Test"
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	writePEM := func(blockType string, der []byte) string {
		path := filepath.Join(t.TempDir(), blockType[:4]+".pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}), 0o600))
		return path
	}
	c := Certificate{CertificateFile: writePEM("CERTIFICATE", certificateDER), KeyFile: writePEM("PRIVATE KEY", keyDER)}
	c.KeyPair, err = tls.LoadX509KeyPair(c.CertificateFile, c.KeyFile)
	require.NoError(t, err)
	return c
}
