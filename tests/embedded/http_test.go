package embedded_test

import (
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUp_ServesHTTPWhenDefaultPortIsInUse(t *testing.T) {
	t.Parallel()
	if conflictingListener, err := net.Listen("tcp", "127.0.0.1:8470"); err == nil {
		defer conflictingListener.Close()
	}
	process := startUp(t, t.TempDir())
	token := process.env["MUSTER_TOKEN"]
	require.Regexp(t, `^http://127\.0\.0\.1:\d+$`, process.env["MUSTER_HTTP"])
	require.Zero(t, process.signalAndWait(t, syscall.SIGTERM))
	require.Contains(t, process.output.String(), process.env["MUSTER_HTTP"]+"/#token="+token)

	request, err := http.NewRequest(http.MethodGet, startUp(t, process.directory).env["MUSTER_HTTP"]+"/v1/sources", nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode, "the token survives a restart")
}
