package clickhouse

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
)

// rootCertParameter is the DSN parameter for a PEM file of certificate authorities. Postgres uses the same name.
const rootCertParameter = "sslrootcert"

// configureRootCAs loads the file of rootCertParameter, if dsn has one, into dsnOptions.TLS.RootCAs.
func configureRootCAs(dsnOptions *clickhousego.Options, dsn string) error {
	if _, isSet := dsnOptions.Settings[rootCertParameter]; !isSet {
		return nil
	}
	delete(dsnOptions.Settings, rootCertParameter)
	if dsnOptions.TLS == nil {
		return errors.New("the ClickHouse address has sslrootcert, and so needs secure=true")
	}
	// The driver parses the path as a setting and converts it to lower case, so it is read from dsn again.
	_, rawQuery, _ := strings.Cut(dsn, "?")
	parameters, _ := url.ParseQuery(rawQuery)
	path := parameters.Get(rootCertParameter)
	rootsPEM, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read ClickHouse's sslrootcert: %w", err)
	}
	if dsnOptions.TLS.RootCAs = x509.NewCertPool(); !dsnOptions.TLS.RootCAs.AppendCertsFromPEM(rootsPEM) {
		return fmt.Errorf("ClickHouse's sslrootcert %s holds no PEM certificate", path)
	}
	return nil
}
